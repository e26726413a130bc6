"""The samples on which CTranslate2's settings for translating are tried."""

import statistics
from dataclasses import replace

from harness.ctranslate2 import Settings, Trials
from translation.systems import Systems


def for_batches(systems: Systems) -> tuple[Settings, list[Trials]]:
    corpus, threads = systems.corpus, systems.threads
    sizes = (16, 32, 64, 128) if systems.beams == 1 else (8, 16, 32, 64)

    def trials(count: int, run: int, lengths: str) -> Trials:
        sample = corpus.sample(count, run)
        return Trials(
            f"{len(sample.sources)} lines of {lengths} length", sample.together(), systems.ctranslate2
        )

    # Every thread gets a full batch, and lines of one length keep the threads level.
    few, many = threads * sizes[1], threads * sizes[-1]
    short, long = trials(few, few, "median"), trials(many, many, "median")
    best = short.libraries(Settings.likeliest(threads, 1, sizes[1]))
    if threads > 1:
        short.run(replace(best, inter_threads=1, intra_threads=threads))
    long.batch_sizes(replace(short.play_off(), batch_size=sizes[2]), sizes)
    best = long.play_off()

    # Batches by tokens differ from batches by sentences only where lengths differ.
    mixed = trials(many, best.batch_size // 4, "mixed")
    tokens = round(best.batch_size * statistics.mean(corpus.source_lengths()))
    return mixed.run(best, replace(best, batch_size=tokens, batch_unit="tokens")), [short, long, mixed]


def for_single_lines(systems: Systems) -> tuple[Settings, list[Trials]]:
    sample = systems.corpus.sample(4, run=1)
    trials = Trials(f"{len(sample.sources)} lines of mixed length", sample.one_by_one(), systems.ctranslate2)
    best = trials.libraries(Settings.likeliest(1, systems.threads, 1))
    if systems.threads > 1:
        trials.run(replace(best, intra_threads=systems.threads // 2))
    return trials.play_off(), [trials]
