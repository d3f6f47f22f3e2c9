import json
import runpy

import jsonschema
import pytest

from catalogue import CHECKOUT
from rlpipe.config.checks import check_params
from rlpipe_flows.params_file import read_params

DOCS = CHECKOUT / "docs"


def test_the_generated_pages_are_current():
    for name, write in runpy.run_path(DOCS / "generate.py")["PAGES"].items():
        assert (DOCS / name).read_text() == write(), "run `make docs`"


def test_the_shipped_parameters_pass_the_checks_and_the_schema():
    raw, problems = read_params(CHECKOUT / "params.yaml")
    assert list(check_params(raw, CHECKOUT, problems).experiments) == ["pong", "pong_mirrored"]
    schema = json.loads((DOCS / "params.schema.json").read_text())
    jsonschema.validate(raw, schema)
    raw["experiments"]["pong"]["agent"]["gama"] = 0.9
    with pytest.raises(jsonschema.ValidationError, match="gama"):
        jsonschema.validate(raw, schema)
