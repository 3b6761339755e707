from hub.install import generated
from tests.support.fleets.chart import ROOT


def test_the_generated_files_are_current():
    stale = [name for name, text in generated.files().items() if (ROOT / "deploy" / name).read_text() != text]
    assert stale == [], "run `make generate`"
