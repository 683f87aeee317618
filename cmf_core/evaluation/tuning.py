"""Which baselines suit a log, and their settings, chosen on a split of the training events alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cmf_core.evaluation import baselines, splits
from cmf_core.evaluation.baselines import SCALINGS, Baseline, Counts, Settings
from cmf_core.evaluation.lists import Lists, make_lists, wanted_rows
from cmf_core.flattenings.pairs import distinct_rows
from cmf_core.serving.ndcg import ndcg_by_list

MOST_USERS = 3000  # whose lists choose the settings
FEWEST_HELD = 500  # events, below which the choice would be noise
SWEEPS = 2
HALF_LIVES = tuple(3.0**-power for power in range(1, 8))  # as shares of the log's span
_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1))

Grid = Mapping[str, Sequence[Any]]  # from a field of Settings to its values, of which the search starts with the first


def suited(counts: Counts, lists: Lists) -> dict[str, tuple[Baseline, Grid]]:
    """In the report's order. Those after trending fill their lists with it."""
    events, people = counts.events, counts.people
    span = 0 if events.times is None else float(events.times.max() - np.quantile(events.times, 0.01))
    half_lives = [np.inf, *(span * share for share in HALF_LIVES if span)]
    goal: Grid = {} if events.counts.all() else {"goal_weight": (1, 5, 100)}
    popular: Grid = {"by_user": (False,) if lists.new_only else (False, True), **goal}
    found: dict[str, tuple[Baseline, Grid]] = {"popularity": (baselines.trending, popular)}
    if span:
        found["trending"] = baselines.trending, {"trend": half_lives[1:], **popular}
    if lists.contexts.shape[1]:
        found["popularity in context"] = baselines.in_context, {"prior": (1, 0.1, 10)}
    if not np.isin(lists.users, people.users).any():
        return found

    ordered = counts.steps.max() >= 1.05 * len(np.unique(people.users))
    fresh: Grid = {"freshness": (0, 0.5, 1)} if span else {}
    past: Grid = {"memory": half_lives, "decay": (1, 0.95, 0.8, 0.5) if ordered else (1,), **goal}
    if not lists.new_only:
        found["own history"] = baselines.own_history, past
    found["item-kNN"] = baselines.item_knn, {"scaling": range(len(SCALINGS)), **fresh, **past}
    if ordered:
        own: Grid = {} if lists.new_only else {"own_weight": (0, 0.01, 0.1, 1)}
        grid = {"reach": (baselines.REACH, 1), "decay": (0.6, 0, 0.3, 0.85), **own, **fresh, **goal}
        found["Markov"] = baselines.markov, grid
    return found


class ValidationSplit:
    """The training events, split as the log was. `split` is "time", "last" or anything else for a random one."""

    def __init__(self, counts: Counts, lists: Lists, split: str, n_held: int, k: int, seed: int) -> None:
        events, self._k = counts.events, k
        self._lists = None
        if split == "time" and events.times is not None:
            # Lists for two days want a shorter half-life than lists for two months.
            share = 1 - max(n_held, FEWEST_HELD) / len(events.times)
            training = splits.earlier(events.times, max(share, splits.TRAINING_SHARE))
        elif split == "last":
            training = splits.before_last(events.users, splits.number_steps(events.users, events.keys), events.counts)
        else:
            alone = np.where((events.users < 0) | (not lists.new_only), np.arange(len(events.users)), -1)
            training = splits.at_random(distinct_rows([events.users, events.items, alone])[0], seed)
        if training.all() or not training.any():
            return
        train, test = events.take(training), events.take(~training)
        if len(rows := wanted_rows(train, test, lists.new_only)):
            owners = np.where(test.users[rows] < 0, -1 - rows, test.users[rows])
            rows = rows[np.isin(owners, np.random.default_rng(seed).permutation(np.unique(owners))[:MOST_USERS])]
            self._counts = Counts(train, counts.n_users, counts.n_items, counts.n_threads)
            timed = lists.times is not None
            self._lists = make_lists(test, rows, list(test.contexts.T), counts.n_items, lists.new_only, timed)

    def choose(self, baseline: Baseline, grid: Grid, start: Settings) -> Settings:
        """By coordinate ascent on nDCG."""
        best, lists = start._replace(**{name: values[0] for name, values in grid.items()}), self._lists
        tried: dict[Settings, float] = {}

        def ndcg(settings: Settings) -> float:
            assert lists is not None
            if settings not in tried:
                top = baselines.best_items(baseline, self._counts, lists, settings, self._k)
                tried[settings] = float(ndcg_by_list(*lists.hits(top), lists.n_relevant, self._k).mean())
            return tried[settings]

        for name, values in [*grid.items()] * SWEEPS if lists is not None else ():
            if len(values) > 1:
                best = max((best._replace(**{name: value}) for value in values), key=ndcg)
        return best


def describe(settings: Settings, grid: Grid, in_seconds: bool) -> str:
    """The settings that were chosen, other than those that do nothing."""

    def span(length: float) -> str:
        unit, size = next((own for own in _UNITS if length >= own[1]), _UNITS[-1]) if in_seconds else ("", 1)
        return f"{length / size:.3g} {unit}".strip()

    words = {
        "trend": f"half-life {span(settings.trend)}",
        "memory": f"half-life {span(settings.memory)}",
        "by_user": "distinct users",
        "scaling": "count powers {} and {}".format(*SCALINGS[settings.scaling]),
    }
    chosen = settings._asdict()
    said = ", ".join(
        words.get(name, f"{name.replace('_', ' ')} {chosen[name]:g}")
        for name in grid
        if name == "scaling" or chosen[name] != Settings._field_defaults[name]
    )
    return said or "plain counts"
