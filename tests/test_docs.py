import re
import runpy
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs import clustered_log

from cmf_core import CMFRanker, CMFRegressor, load
from cmf_core.ranker import features

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


pytestmark = pytest.mark.filterwarnings("ignore::cmf_core.tables.encoder.UnknownLabelsWarning")


def program(text):
    return "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))


_, DATA, *SECTIONS = (ROOT / "docs/guide.md").read_text(encoding="utf-8").split("\n## ")
RECIPES = {section.partition("\n")[0]: program(section) for section in SECTIONS}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/streaming.md"])
def test_examples_run(page):
    examples = program((ROOT / page).read_text(encoding="utf-8"))
    assert examples
    exec(examples, {})


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_runs_alone(title):
    exec(program(DATA) + RECIPES[title], {})


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_fails_if_its_model_learns_from_noise(title, monkeypatch):
    def shuffling(learn):
        def shuffled(model, events=None, *arguments, **options):
            if isinstance(events, pd.DataFrame) and len(events) > 1000:
                rng = np.random.default_rng(0)
                events = events.assign(**{name: rng.permutation(events[name]) for name in events})
            return learn(model, events, *arguments, **options)

        return shuffled

    for model in CMFRanker, CMFRegressor:
        monkeypatch.setattr(model, "fit", shuffling(model.fit))
    with pytest.raises(AssertionError):
        exec(program(DATA) + RECIPES[title], {})


@pytest.mark.parametrize("name", ["readme", "guide", "streaming"])
def test_the_programs_of_the_released_docs_still_run(name):
    """They are kept as text, so that no formatter brings them up to date."""
    exec((ROOT / "tests/stored/programs" / f"{name}.txt").read_text(encoding="utf-8"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()


def test_the_readme_for_pypi_has_no_relative_link():
    rewrite = runpy.run_path(ROOT / "tools/absolute_links.py")["with_absolute_links"]
    targets = re.findall(r"\]\(([^)]+)", rewrite((ROOT / "README.md").read_text(encoding="utf-8"), "a/b", "c"))
    assert all(target.startswith("https://") for target in targets)
    assert "https://github.com/a/b/blob/c/docs/guide.md" in targets
    assert "https://raw.githubusercontent.com/a/b/c/docs/ranking.svg" in targets


def test_a_new_ranker_feature_is_one_new_file(tmp_path, monkeypatch):
    steps = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").partition("## Adding a ranker feature")[2]
    (tmp_path / "heavy_users.py").write_text(textwrap.dedent(program(steps)))
    monkeypatch.setattr(features, "__path__", [*features.__path__, str(tmp_path)])
    monkeypatch.setattr(features, "BLOCKS", features.find_blocks())
    log = clustered_log(2000)
    CMFRanker().fit(log).save("model")
    assert load("model").explain(log[:50])["heavy_users"].std() > 0


def test_the_dask_example_runs():
    log = clustered_log(2000)
    Path("events").mkdir()
    log.assign(device=log.index % 2, liked=log["item"] % 2).to_parquet("events/0.parquet")
    names = {}
    exec(program((ROOT / "docs/dask.md").read_text(encoding="utf-8")), names)
    lists, scored = pd.read_parquet("lists"), names["scored"].compute()
    assert (lists["item"] % 6 == lists["user"] % 6).mean() > 0.8
    assert ((scored["score"] > 0.5) == scored["liked"]).mean() > 0.95
