"""The held-out split: a frozen random draw from the user's samples, and their labelled items."""

import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

from cascade_dag.core.digests import digest, fingerprint
from cascade_dag.core.selection import held_out_pair
from cascade_dag.core.split import split_size
from cascade_dag.errors import InputError
from cascade_dag.pipeline import reading
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.freshness import Survey
from cascade_dag.samples.reader import Sample
from cascade_dag.store import revisions
from cascade_dag.store.database import Row, in_chunks

SPLIT = "~split"
MAX_LABELLED = 100_000  # both judges answer every one


def read_labelled(survey: Survey) -> list[Row]:
    read = [reading.read(survey.cascade, source) for source in survey.labelled]
    if sum(revision.row_count for revision in read) > MAX_LABELLED:
        raise InputError(f"{survey.cascade.name}: `labelled` holds more than {MAX_LABELLED:,} items; give a sample")
    golds = (sample.gold for revision in read for sample in whole(survey.cascade, revision))
    if survey.settings.rule in ("lower_bound", "point") and not any(golds):
        raise InputError(f"{survey.cascade.name}: no item of `labelled` has a gold label")
    return read


def stored(survey: Survey) -> Row | None:
    with survey.cascade.store.read() as db:
        return revisions.whole(db, survey.cascade.name, [SPLIT]).get((SPLIT, survey.split_fingerprint or ""))


def hold_out(cascade: Cascade) -> Row:
    survey = Survey(cascade)
    labelled = read_labelled(survey)
    if survey.settings.rule == "certified" and not survey.draw:
        for source in survey.sources:
            with suppress(InputError):  # the batch's own run says what is wrong with it
                reading.read(cascade, source)
        survey = Survey(cascade)
        pool = {str(revision.id): revision.row_count for revision in survey.pool}
        reading.keep(cascade, survey.draw_name, fingerprint(pool), draw(survey), pool)
        survey = Survey(cascade)
    if survey.split_fingerprint is None:
        raise cascade.out_of_date("samples arrived while the split was drawn", "held_out_split")
    drawn = whole(cascade, survey.draw) if survey.settings.rule == "certified" and survey.draw else ()
    return reading.keep(cascade, SPLIT, survey.split_fingerprint, members(survey, labelled, drawn))


def draw(survey: Survey) -> Iterator[Sample]:
    pool = survey.pool
    size = split_size(sum(revision.row_count for revision in pool), survey.settings.split_size)
    return sample_of(survey.cascade, pool, size, seed=survey.generation)


def sample_of(cascade: Cascade, pool: Sequence[Row], size: int, seed: int) -> Iterator[Sample]:
    """Uniformly and without replacement, over all rows of the pool."""
    starts = [0, *accumulate(revision.row_count for revision in pool)]
    positions = defaultdict(list)
    for index in sorted(random.Random(seed).sample(range(starts[-1]), min(size, starts[-1]))):
        which = bisect_right(starts, index) - 1
        positions[pool[which].id].append(index - starts[which])
    for revision_id, chosen in positions.items():
        yield from samples_at(cascade, revision_id, chosen)


def members(survey: Survey, labelled: Sequence[Row], drawn: Iterable[Sample]) -> Iterator[Sample]:
    cascade = survey.cascade
    gold = {}
    for revision in labelled:
        for sample in whole(cascade, revision):
            gold[digest(sample.content)] = sample.gold
            if not survey.generation:  # after a withdrawal they stand for traffic that has gone
                yield from as_held_out(cascade, [sample])
    for sample in drawn:
        key = digest(sample.content)
        if survey.generation or key not in gold:
            yield from as_held_out(cascade, [sample._replace(gold=gold.get(key) or sample.gold)])


def as_held_out(cascade: Cascade, samples: Iterable[Sample]) -> Iterator[Sample]:
    """A pool of candidates is held out as one of its comparisons."""
    for sample in samples:
        if cascade.rubric.kind != "best_of_n":
            yield sample
        elif pair := held_out_pair(sample.content, sample.gold):
            yield sample._replace(content=pair[0], gold=pair[1])


def whole(cascade: Cascade, revision: Row) -> Iterator[Sample]:
    return samples_at(cascade, revision.id, range(revision.row_count))


def samples_at(cascade: Cascade, revision_id: int, positions: Sequence[int]) -> Iterator[Sample]:
    for chunk in in_chunks(positions, 500):
        with cascade.store.read() as db:
            page = revisions.at(db, revision_id, chunk)
        yield from page
