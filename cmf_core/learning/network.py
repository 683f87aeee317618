"""A small network that scores candidates, fitted to lists by a listwise loss: the softmax cross-entropy."""

from typing import NamedTuple

import numpy as np

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.runtime.threads import checkpoint, map_in_threads, thread_count

WIDTH = 32  # a list's time grows with it, and wider networks gained nothing on the design splits
MEMBERS = 2  # networks that are fitted apart and averaged, which steadies the result and shares out the work
BATCH = 32  # lists to a step
STEPS, EPOCHS = 3000, (3, 16)  # the steps that are aimed at, within these passes over the lists
RATE = 0.01  # Adam's first, which falls to zero
# Weight decay. The hidden units' grows quickly as lists get fewer, so that a small log gets a linear blend.
DECAY, MOST_DECAY, PRIOR_LISTS, LINEAR_LISTS = 1e-4, 0.1, 250, 5
ROUND_STEPS = 500  # between looks at Ctrl-C
SCORED_ROWS = 2048  # whose activations stay in cache
LINEAR = -1e30  # the floor of a unit that has none


class Network(NamedTuple):
    """One hidden layer."""

    weights: Array  # float32 (inputs + 2, units): by input, then the biases, then the output's weights
    floors: Array  # by unit

    def activations(self, inputs: Array) -> Array:
        """Before the floors."""
        return np.asarray(inputs[:, : len(self.weights) - 2] @ self.weights[:-2] + self.weights[-2])

    def scores(self, inputs: Array) -> Array:
        parts = np.split(inputs, range(SCORED_ROWS, len(inputs), SCORED_ROWS))
        return np.concatenate([np.maximum(self.activations(part), self.floors) @ self.weights[-1] for part in parts])

    def attributions(self, inputs: Array, reference: Array) -> Array:
        """Each input's share in a score less the reference's: DeepLIFT's rescale rule (Shrikumar et al., 2017)."""
        own, usual = self.activations(inputs), self.activations(reference[None])
        rise = np.maximum(own, self.floors) - np.maximum(usual, self.floors)
        slopes = np.divide(rise, own - usual, out=np.zeros_like(rise), where=own != usual) * self.weights[-1]
        shares, n_inputs = np.zeros_like(inputs), len(self.weights) - 2
        shares[:, :n_inputs] = (inputs - reference)[:, :n_inputs] * (slopes @ self.weights[:-2].T)
        return shares


class Lists(NamedTuple):
    """Candidates, list after list."""

    inputs: Array  # float32 (candidates, inputs)
    starts: Array  # int64, by list
    targets: Array  # float32, by candidate: the weight of one that was chosen, or zero
    offsets: Array  # float32, by candidate: added to its score

    @property
    def longest(self) -> int:
        return int(np.diff(self.starts).max())


class _Descent(NamedTuple):
    weights: Array
    floors: Array
    anchor: Array
    decay: Array
    moments: Array


def fit_network(lists: Lists, prior: Array, seed: int, n_threads: int | None, effort: float = 1) -> Network:
    """A network on the first inputs, which starts from the linear score `prior` and stays near it where lists are few.

    The inputs are standardised in place.
    """
    n_inputs, n_lists = len(prior), len(lists.starts) - 1
    sample = lists.inputs[:: len(lists.inputs) // 20_000 + 1] if n_lists else np.zeros((1, lists.inputs.shape[1]))
    mean, spread = sample.mean(axis=0, dtype=float).astype(np.float32), sample.std(axis=0).astype(np.float32)
    spread = np.maximum(spread, np.float32(0.2))  # an input that is nearly always the same must not be blown up
    np.subtract(lists.inputs, mean, out=lists.inputs)
    np.multiply(lists.inputs, 1 / spread, out=lists.inputs)
    mean, spread = mean[:n_inputs], spread[:n_inputs]
    members = map_in_threads(
        lambda member: _descend(lists, prior * spread, effort, np.random.default_rng([seed, member])),
        range(MEMBERS),
        thread_count(n_threads, 8 * lists.inputs.size),
    )
    weights = np.hstack([member.weights for member in members])
    weights[:-2] /= spread[:, None]
    weights[-2] -= mean @ weights[:-2]
    weights[-1] /= MEMBERS
    return Network(weights, np.concatenate([member.floors for member in members]))


def _descend(lists: Lists, prior: Array, effort: float, rng: np.random.Generator) -> _Descent:
    n_inputs, n_lists = len(prior), len(lists.starts) - 1
    anchor, floors = np.zeros((n_inputs + 2, WIDTH), np.float32), np.zeros(WIDTH, np.float32)
    anchor[:-2, 0], anchor[-1, 0], floors[0] = prior, 1, LINEAR
    weights = anchor.copy()
    weights[:-2, 1:] = rng.standard_normal((n_inputs, WIDTH - 1)) / n_inputs**0.5
    decay = np.full_like(anchor, DECAY + min((PRIOR_LISTS / max(n_lists, 1)) ** 2, MOST_DECAY))
    decay[:-2, 0] = DECAY + LINEAR_LISTS / max(n_lists, 1)
    state = _Descent(weights, floors, anchor, decay, np.zeros((2, *anchor.shape), np.float32))
    n_epochs = int(np.clip(effort * STEPS * BATCH // max(n_lists, 1), *EPOCHS))
    order = np.concatenate([rng.permutation(n_lists) for _ in range(n_epochs)], dtype=np.int32)
    batches = order[: len(order) // BATCH * BATCH].reshape(-1, BATCH)
    rates = np.linspace(RATE, 0, len(batches), endpoint=False, dtype=np.float32)
    for step in range(0, len(batches), ROUND_STEPS):
        checkpoint()
        native.listwise.descend(lists, batches[step:][:ROUND_STEPS], rates[step:], state, step)
    return state
