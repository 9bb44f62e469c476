"""Read a memory and a cue as neurons of ±1, for callers that need no images."""

import numpy as np

from labctl.errors import InputError
from labctl.memory import bipolar
from labctl.memory.reading import Source, read_patterns

type Neurons = tuple[int, ...]


def read_memory_neurons(source: Source, name: str = "the memory") -> tuple[Neurons, ...]:
    """Return the distinct patterns of `source`, which is anything that `recall` reads. Messages call it `name`.

    >>> read_memory_neurons(["++-", "-+-"])
    ((1, 1, -1), (-1, 1, -1))
    """
    memory = bipolar.require_complete(read_patterns(source, name))
    patterns, _ = bipolar.convert_memory(memory)
    return tuple(dict.fromkeys(map(tuple, patterns.tolist())))


def read_cue_neurons(source: Source, name: str = "the cue") -> Neurons:
    """Return the one cue in `source`, with 0 for an unknown neuron. Messages call it `name`.

    >>> read_cue_neurons("+-?"), read_cue_neurons([1, 1, 0]), read_cue_neurons("110")
    ((1, -1, 0), (1, 1, 0), (1, 1, -1))
    """
    cues = read_patterns(source, name)
    rows = np.nan_to_num(2 * cues.rows - 1 if cues.notation == "binary" else cues.rows)
    if len(rows) != 1 or not np.isin(rows, (-1, 0, 1)).all():
        raise InputError(f"{name}: expected one cue of +, - and ?, or of 1, -1 and 0, but got {source!r}")
    return tuple(rows[0].astype(int).tolist())
