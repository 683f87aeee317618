"""Learning a ranker: each fold's tables, lists from its replayed requests, the networks, and the final tables."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cmf_core import native
from cmf_core.flattenings.sparse import Sparse, starts_of
from cmf_core.learning.network import Lists, fit_network
from cmf_core.ranker.builder import Input
from cmf_core.ranker.calibration import calibrate, retrieving
from cmf_core.ranker.corpus import Corpus
from cmf_core.ranker.features import fit_blocks
from cmf_core.ranker.replay import Fold, Replay, aside, folds
from cmf_core.ranker.requests import Engine, Exclusions
from cmf_core.ranker.tables import RankerWeights, Retrieval

DEPTH = 128  # of a training list's shortlist; three times as many gained under 1%
# A training list draws its rivals from the shortlist. Fewer cost less and lose nothing, until lists are scarce.
LEAST_RIVALS, CANDIDATES = 24, 60_000
# Some lists set what was wanted against items from the whole catalogue, as given candidates may be.
WIDE_SHARE, WIDE_WEIGHT, WIDE_RIVALS = 0.1, 0.2, 32
COLD_RIVALS, OUTSIDERS = 96, 4  # the rivals of a new item, and the items that are drawn from outside a shortlist
# A list with n wanted items weighs n ** (1 - this): between each list counting alike, as in the metrics, and each item.
LIST_POWER = 0.15
CONTEXT_EFFORT = 3  # each of the second network's lists has one wanted item, and so teaches less


def build_engine(corpus: Corpus) -> tuple[Engine, list[Input]]:
    builder = fit_blocks(corpus)
    tables, layout = builder.finish()
    return Engine.of(tables, layout), builder.inputs


def learn(corpus: Corpus, counted: bool, advance: Callable[[int], object]) -> Engine:
    rng = np.random.default_rng(corpus.seed)
    plain: list[Lists] = []
    contextual: list[Lists] = []
    for number, fold in enumerate(folds(corpus.log, corpus.guest, corpus.traits, counted, rng)):
        if fold.past.events.size:
            # An embedding may start from another fold's only if that saw none of this fold's answers.
            engine = _fold_engine(replace(corpus, bases=corpus.bases if number == 0 else {}), fold)
            for lists, replays, own in (plain, fold.plain, rng), (contextual, fold.contextual, aside(rng)):
                lists += [training_lists(corpus, engine, fold, replay, own) for replay in replays if len(replay.askers)]
        advance(1)
    engine, inputs = build_engine(corpus)
    weights = _fit_weights(engine, inputs, plain, contextual, corpus)
    retrieval = calibrate(Engine.of(engine.tables, engine.layout, weights), corpus)
    if corpus.remote is not None:  # or the sampled users' events would count twice, when they come as history
        engine = engine._replace(tables=engine.tables._replace(log=corpus.log.where(np.zeros(0, bool))))
    return with_weights(engine, weights._replace(retrieval=retrieval))


def with_weights(engine: Engine, weights: RankerWeights) -> Engine:
    return Engine.of(retrieving(engine.tables, weights.retrieval), engine.layout, weights)


def _fold_engine(corpus: Corpus, fold: Fold) -> Engine:
    events, recent = fold.past.events, np.zeros(fold.past.events.size, bool)
    if corpus.remote is not None:
        corpus = replace(corpus, remote=corpus.remote.without(fold.cut, fold.new_items))
    elif fold.n_recent and events.times is not None:
        recent = events.times > np.partition(events.times, -fold.n_recent - 1)[-fold.n_recent - 1]
    if not recent.any():
        return build_engine(replace(corpus, log=fold.past))[0]
    return build_engine(replace(corpus, log=fold.past.where(~recent)))[0].with_events(
        events.take(np.flatnonzero(recent))
    )


def training_lists(corpus: Corpus, engine: Engine, fold: Fold, replay: Replay, rng: np.random.Generator) -> Lists:
    """A list for each request that finds something wanted. The inputs are not yet scaled."""
    events, n_items, requests = corpus.log.events, corpus.n_items, replay.requests
    n_requests, seen = len(replay.askers), engine.tables.counts[:, 0] > 0
    seen[engine.recent.visible().items] = True
    requests = requests._replace(traits=corpus.traits_of(replay.askers))
    wanted = events.take(replay.wanted)
    rows = np.arange(n_requests).repeat(np.diff(replay.starts))
    counts = np.ones(wanted.size, bool) if wanted.kinds is None else wanted.kinds == 0
    counts &= seen[wanted.items] | (fold.new_items is not None)
    keys, first = np.unique(rows[counts] * n_items + wanted.items[counts], return_index=True)
    gains = np.minimum(wanted.all_weights()[counts][first], 3)

    wide = rng.random(n_requests) < (WIDE_SHARE if fold.new_items is None else 1)
    pool = np.flatnonzero(seen) if fold.new_items is None else fold.new_items
    rivals = np.full((n_requests, DEPTH + OUTSIDERS), -1, np.int32)
    n_drawn = min(WIDE_RIVALS if fold.new_items is None else COLD_RIVALS, len(pool))
    rivals[wide, :n_drawn] = rng.choice(pool, (wide.sum(), n_drawn))
    narrow, bans = (
        np.flatnonzero(~wide),
        Exclusions(seen, own=bool(corpus.traits.may_repeat and not corpus.traits.repeats)),
    )
    if not corpus.traits.repeats:
        # What the user behind a stranger had before is no rival: it could not have been wanted, however well it fits.
        had, askers = fold.past, np.where(requests.users < 0, replay.askers, np.int32(-1))[narrow]
        askers[askers == corpus.guest] = -1
        bans = bans._replace(groups=askers, items=Sparse(had.starts, had.events.items, had.events.items))
    rivals[narrow, :DEPTH] = engine.shortlists(requests.take(narrow), bans, DEPTH, corpus.n_threads)

    # Items from outside the shortlist keep the network from fancying those that it never meets there.
    outsiders = rng.choice(pool, (len(narrow), OUTSIDERS))
    rivals[narrow, DEPTH:] = np.where((outsiders[..., None] == rivals[narrow, None, :DEPTH]).any(axis=2), -1, outsiders)
    owners, items = np.divmod(keys, n_items)
    among = rivals[owners] == items[:, None]
    hits, places = np.nonzero(among)
    rivals[owners[hits], places] = -1
    found = among[:, :DEPTH].any(axis=1) | wide[owners]
    owners, items, gains = owners[found], items[found], gains[found]
    n_found = np.bincount(owners, minlength=n_requests)
    kept = np.flatnonzero(n_found)
    rivals, n_found = rivals[kept], n_found[kept]
    n_rivals = int(np.clip(CANDIDATES / (len(kept) + 1), LEAST_RIVALS, DEPTH))
    drawn = (rivals >= 0) & ((rng.random(rivals.shape, np.float32) * DEPTH < n_rivals) | wide[kept, None])
    drawn[:, DEPTH:] = rivals[:, DEPTH:] >= 0
    starts = starts_of(n_found + drawn.sum(axis=1))
    is_wanted = np.arange(starts[-1]) < (starts[:-1] + n_found).repeat(np.diff(starts))
    candidates, targets = np.empty(starts[-1], np.int32), np.zeros(starts[-1], np.float32)
    candidates[is_wanted], candidates[~is_wanted] = items, rivals[drawn]
    targets[is_wanted] = gains * (
        np.where(wide[kept] & (fold.new_items is None), WIDE_WEIGHT, 1) / n_found**LIST_POWER
    ).repeat(n_found)
    offsets = np.where(is_wanted, 0, np.log(DEPTH / n_rivals)).astype(np.float32)
    return Lists(engine.raw_inputs(requests.take(kept), starts, candidates, corpus.n_threads), starts, targets, offsets)


def _joined(parts: list[Lists], width: int) -> Lists:
    if len(parts) == 1:
        return parts[0]
    nothing = np.empty(0, np.float32)
    inputs, lengths, targets, offsets = zip(
        (nothing.reshape(0, width), np.empty(0, int), nothing, nothing),
        *((part.inputs, np.diff(part.starts), part.targets, part.offsets) for part in parts),
        strict=True,
    )
    return Lists(np.concatenate(inputs), starts_of(np.concatenate(lengths)), *map(np.concatenate, (targets, offsets)))


def _fit_weights(
    engine: Engine, inputs: list[Input], plain: list[Lists], contextual: list[Lists], corpus: Corpus
) -> RankerWeights:
    width, n_plain = engine.layout.inputs.shape[1], sum(not declared.contextual for declared in inputs)
    lists, in_context = _joined(plain, width), _joined(contextual, width)
    sample = np.abs(lists.inputs[:: len(lists.inputs) // 10_000 + 1])
    scales = np.zeros(width, np.float32)
    for column, declared in enumerate(inputs):
        sizes = sample[:, column][sample[:, column] > 0]
        usual = float(np.median(sizes)) if len(sizes) else 0.1
        scales[column] = 1 / max(-declared.knee if declared.knee < 0 else declared.knee * usual, 1e-12)
    for part in lists, in_context:
        native.listwise.compress(part.inputs, scales)
    reference = lists.inputs[:: len(lists.inputs) // 10_000 + 1].sum(axis=0) / max(len(sample), 1)
    priors = np.array([declared.prior for declared in inputs], np.float32)
    network, context_network = fit_network(lists, priors[:n_plain], corpus.seed, corpus.n_threads), None
    if n_plain < len(inputs):
        in_context.offsets[:] += network.scores(in_context.inputs)
        priors[:n_plain] = 0
        context_network = fit_network(in_context, priors, corpus.seed, corpus.n_threads, CONTEXT_EFFORT)
    return RankerWeights(scales, reference, network, context_network, Retrieval.of(engine.tables, DEPTH))
