# Build from the repository's root: docker build -f service/Dockerfile -t fitline .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY service/fitline service/fitline
# "[dask]" for an image that can join a cluster.
ARG EXTRAS=""
RUN python -m venv /opt/fitline \
    && /opt/fitline/bin/pip install --no-cache-dir --constraint constraints.txt ".$EXTRAS"

FROM python:3.11-slim
COPY --from=build /opt/fitline /opt/fitline
RUN useradd --uid 10001 --no-create-home fitline && install -d -o fitline -m 700 /data
USER 10001
# It listens on every address of the container, so it starts only with FITLINE_API_KEYS or
# FITLINE_ALLOW_NO_KEYS=true. The user has no home, so matplotlib keeps its font cache in /tmp.
ENV PATH=/opt/fitline/bin:$PATH \
    FITLINE_HOST=0.0.0.0 \
    FITLINE_STORE=/data/models.db \
    MPLCONFIGDIR=/tmp/matplotlib
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, fitline.settings as s; c = h.HTTPConnection('127.0.0.1', s.load_settings(host='127.0.0.1').port); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["fitline", "serve"]
