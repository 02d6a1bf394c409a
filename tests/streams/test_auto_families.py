"""`auto` under a family, on a streamed file."""

import numpy as np
import pandas as pd
import pytest

from tests.auto.test_families import yes_or_no
from tests.streams.helpers import in_memory, streamed


def test_two_words_give_the_model_that_they_give_in_memory(tmp_path):
    data = yes_or_no()
    content = pd.DataFrame(data | {"y": np.where(data["y"], "yes", "no")}).to_csv(index=False)
    (tmp_path / "rows").write_text(content)
    own = streamed(tmp_path, target="y", auto=True).summary
    other = in_memory(content.encode(), target="y", auto=True).summary
    assert (own.family, own.formula) == ("binomial", "y ~ s(x) + z")
    assert own.auto.chosen == pytest.approx(other.auto.chosen)
    assert own.metrics.deviance == pytest.approx(other.metrics.deviance)
