"""Translation with CTranslate2 in int8. SentencePiece is lighter and faster for T5 than `tokenizers`."""

import ctranslate2
from sentencepiece import SentencePieceProcessor

from workers.batching import max_new_tokens, sorted_batches
from workers.job import run_job


def load(
    model: str,
    pieces: str,
    prefix: str,
    beams: int,
    inter_threads: int,
    intra_threads: int,
    batch_size: int,
    batch_unit: str,
):
    tokenizer = SentencePieceProcessor(pieces)
    translator = ctranslate2.Translator(
        model,
        compute_type="int8",
        inter_threads=inter_threads,
        intra_threads=intra_threads,
        max_queued_batches=-1,
    )

    def submit(sources: list[list[str]]) -> list[ctranslate2.AsyncTranslationResult]:
        return translator.translate_batch(
            sources,
            asynchronous=True,
            beam_size=beams,
            patience=1,  # early stopping
            length_penalty=1,
            max_input_length=0,
            max_decoding_length=max_new_tokens(sources),
        )

    def translate(lines: list[str]) -> list[str]:
        sources = [[*tokenizer.encode(prefix + line, out_type=str), "</s>"] for line in lines]
        pending = {}
        for batch in sorted_batches(sources, batch_size, batch_unit):
            pending.update(zip(batch, submit([sources[index] for index in batch]), strict=True))
        return [decode(pending[index].result().hypotheses[0]) for index in range(len(lines))]

    def decode(tokens: list[str]) -> str:
        # Like the other systems, drop the special tokens, which SentencePiece would spell out.
        known = [token for token in tokens if tokenizer.piece_to_id(token) != tokenizer.unk_id()]
        return tokenizer.decode_pieces(known)

    return translate


if __name__ == "__main__":
    run_job(load)
