"""Starting jobs over HTTP, and waiting for them."""

from tests.support.server import wait_until

ASYNC = {"Prefer": "respond-async"}


def submit(server, request=None, path="/fit", headers=ASYNC, **form):
    """The new job's path."""
    response = server.http.post(path, json=request, headers=headers, **form)
    assert response.status_code == 202, response.text
    assert response.headers["preference-applied"] == "respond-async"
    assert response.headers["location"] == f"/jobs/{response.json()['job_id']}"
    return response.headers["location"]


def job_when(server, path, condition):
    return wait_until(lambda: condition(job := server.http.get(path).json()) and job)


def ended(server, path):
    job = job_when(server, path, lambda job: job.get("ended_at"))
    assert (job["model_id"] is None) != (job["problem"] is None), job
    return job


def in_epochs(server, path):
    return job_when(server, path, lambda job: (job["progress"] or {}).get("stage") == "epochs")


def busy_worker(server):
    """The one worker that is computing, once any spare has finished starting."""

    def only():
        busy = [child for child in server.children() if child.cpu_percent(0.1) > 5]
        return len(busy) == 1 and busy[0]

    return wait_until(only)


def uploads(server):
    return list((server.folder / "tmp").glob("fitline-upload-*"))
