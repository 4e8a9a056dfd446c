"""Trains the small tokenizers in this folder, and records what their own libraries make of odd texts.

Usage: python make_fixtures.py [FOLDER [RANDOM_TEXTS]]
Needs the packages tokenizers, sentencepiece, tiktoken and gguf.
"""

import base64
import io
import json
import random
import sys
from pathlib import Path

import gguf
import sentencepiece
import tiktoken
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

MARK = "\u2581"
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN35 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
DEEPSEEK3 = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
]
TEXTS = [
    "",
    " ",
    "a\n\nb",
    "1234567",
    "?!  x",
    "This is 🦙.cpp",
    "naïve 日本語",
    "  the cache   holds the keys\r\n\tand values \n ",
    "It's they'RE 3.14 of 12, ½ and ٣٤",
    "e\u0301 a\u0301\u0323 \u1112\u1161\u11ab ﬁ İ \u00a0\u180e\u3000x\x00y",
    "<s>the</s> the <s> <unk>",
    "a <left> b <right> c key keys,key THE Fold",
    "aaaaaaaaaaaaa ababababab the-keys--hold",
]
CORPUS = [
    *TEXTS[2:9],
    "the keys and the values that the cache holds",
    "aaaaaaaa abab ababab",
    "12 123 4567",
] * 3
FRAGMENTS = [*" \n\r\t'.,!-$<>01aAbséßİ日本語🦙½\u0301\u0323\u00a0\u0085\u180e\u2028\u200d", MARK, "  "]
FRAGMENTS += ["the", " the", "key", "cache", "'s", "'LL", "123", "<s>", "</s>", "<left>", "<right>", "Fold"]


def trained(alphabet, pre_tokenizer, normalizer=None):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + 130,
        initial_alphabet=alphabet,
        special_tokens=["<unk>", "<s>", "</s>"],
        max_token_length=8,
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def edited(tokenizer, pieces=(), **options):
    document = json.loads(tokenizer.to_str())
    document["model"].update(options)
    vocab = document["model"]["vocab"]
    for piece in pieces:
        vocab.setdefault(piece, len(vocab))
    return Tokenizer.from_str(json.dumps(document))


def byte_level(steps, normalizer=None):
    tokenizer = trained(pre.ByteLevel.alphabet(), pre.Sequence(steps), normalizer)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def byte_fallback(normalizer, pre_tokenizer, strip):
    tokenizer = trained([], pre_tokenizer, normalizer)
    steps = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * strip)
    tokenizer.post_processor = template("<s> $A")
    pieces = [f"<0x{byte:02X}>" for byte in range(256)]
    return edited(tokenizer, pieces, byte_fallback=True, fuse_unk=True, unk_token="<unk>")


def template(single):
    return processors.TemplateProcessing(single=single, special_tokens=[("<s>", 1), ("</s>", 2)])


def odd_tokenizer():
    """The steps and options that the model families leave out."""
    steps = [
        pre.Split("-", "merged_with_previous"),
        pre.Split(Regex(r"[^(\t|[!?])]+"), "removed", invert=True),
        pre.Punctuation("contiguous"),
        pre.Digits(),
        pre.Metaspace(),
    ]
    folding = [normalizers.NFKC(), normalizers.Lowercase(), normalizers.Replace(Regex(" {3,}"), " ")]
    tokenizer = trained(
        [], pre.Sequence(steps), normalizers.Sequence([*folding, normalizers.Strip(False, True)])
    )
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = template("<s> $A </s>")
    tokenizer = edited(tokenizer, fuse_unk=True, unk_token="<unk>")
    tokenizer.add_tokens([AddedToken("Fold", normalized=True)])
    return tokenizer


def json_tokenizers():
    plain = pre.ByteLevel(add_prefix_space=False)
    unsplit = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    marks = normalizers.Replace(" ", MARK)

    llama3 = edited(byte_level([pre.Split(Regex(LLAMA3), "isolated"), unsplit]), ["This"], ignore_merges=True)
    llama3.post_processor = processors.Sequence([processors.ByteLevel(), template("<s> $A")])
    stripping = byte_level([pre.ByteLevel(add_prefix_space=True)], normalizers.NFD())
    stripping.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("key", single_word=True),
        ]
    )
    qwen2_split = pre.Split(Regex(LLAMA3.replace("{1,3}", "")), "isolated")
    deepseek3_splits = [pre.Split(Regex(pattern), "isolated") for pattern in DEEPSEEK3]
    return {
        "gpt2": byte_level([plain]),
        "smollm": byte_level([pre.Digits(individual_digits=True), plain]),
        "llama3": llama3,
        "qwen2": byte_level([qwen2_split, unsplit], normalizers.NFC()),
        "stripping": stripping,
        "llama2": byte_fallback(normalizers.Sequence([normalizers.Prepend(MARK), marks]), None, strip=True),
        "mistral": byte_fallback(None, pre.Metaspace(prepend_scheme="first", split=False), strip=True),
        "gemma": byte_fallback(marks, pre.Split(" ", "merged_with_previous"), strip=False),
        "odd": odd_tokenizer(),
        "qwen35": byte_level([pre.Split(Regex(QWEN35), "isolated"), unsplit]),
        "deepseek3": byte_level([*deepseek3_splits, unsplit], normalizers.Sequence([])),
    }


def write_gguf(path, pieces, types, kind, *, pre_name=None, merges=None, scores=None, add_bos=None):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(kind)
    writer.add_token_list(pieces)
    writer.add_token_types(types)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    if pre_name:
        writer.add_tokenizer_pre(pre_name)
        writer.add_token_merges(merges)
        writer.add_add_bos_token(add_bos)
    else:
        writer.add_token_scores(scores)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def write_json_kinds(folder, texts):
    pre_names = {"gpt2": "gpt-2", "smollm": "smollm", "llama3": "llama-bpe", "qwen2": "qwen2"}
    pre_names |= {"qwen35": "qwen35", "deepseek3": "deepseek-v3", "gemma": "gemma4"}
    for name, tokenizer in json_tokenizers().items():
        document = json.loads(tokenizer.to_str())
        model = document["model"]
        files = [f"{name}.json"]
        if name in pre_names:
            pieces = sorted(model["vocab"], key=model["vocab"].get)
            merges = [" ".join(pair) for pair in model["merges"]]
            files.append(f"{name}.gguf")
            types = [3] * 3 + [1] * (len(pieces) - 3)
            options = {"pre_name": pre_names[name], "merges": merges, "add_bos": name == "llama3"}
            write_gguf(folder / files[1], pieces, types, "gemma4" if name == "gemma" else "gpt2", **options)
            if name == "gpt2":
                model["merges"] = merges  # the older spelling
        (folder / files[0]).write_text(json.dumps(document, ensure_ascii=False, separators=(",", ":")) + "\n")
        ids = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
        expected = {"files": files, "ids": ids, "special": tokenizer.encode("").ids}
        if name != "odd":  # its decoded text has the normalizer's spelling of added tokens
            expected["decoded"] = [tokenizer.decode(each, skip_special_tokens=False) for each in ids]
        yield expected


def write_sentencepiece(folder, texts, name, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        hard_vocab_limit=False,
        normalization_rule_name="identity",
        minloglevel=2,
        **options,
    )
    (folder / f"{name}.model").write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    yield {"files": [f"{name}.model"], "ids": processor.encode(texts), "special": [1]}
    if name == "bpe":
        ids = range(processor.vocab_size())
        types = [2, 3, 3] + [6 if processor.is_byte(id) else 1 for id in ids[3:]]
        scores = [processor.get_score(id) for id in ids]
        write_gguf(
            folder / "bpe.gguf", [processor.id_to_piece(id) for id in ids], types, "llama", scores=scores
        )
        # In a GGUF file special tokens are found in the text, and the library does not look for them.
        plain = [None if "s>" in text else processor.encode(text) for text in texts]
        yield {"files": ["bpe.gguf"], "ids": plain, "special": [1]}


def write_tiktoken(folder, texts):
    pieces = [bytes([byte]) for byte in range(256)]
    words = [word.encode() for line in CORPUS for word in (" " + line).replace(" ", "\0 ").split("\0")]
    parts = {word[start : start + size] for word in words for size in (2, 3, 4) for start in range(len(word))}
    pieces += random.Random(1).sample(sorted(part for part in parts if len(part) > 1), 200)
    lines = [f"{base64.b64encode(piece).decode()} {rank}\n" for rank, piece in enumerate(pieces)]
    (folder / "ranks.tiktoken").write_text("".join(lines))
    ranks = {piece: rank for rank, piece in enumerate(pieces)}
    encoding = tiktoken.Encoding("ranks", pat_str=LLAMA3, mergeable_ranks=ranks, special_tokens={})
    ids = [encoding.encode(text) for text in texts]
    yield {"files": ["ranks.tiktoken"], "ids": ids, "special": [len(pieces)], "decoded": texts}


def main():
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 12
    chance = random.Random(0)
    texts = TEXTS + ["".join(chance.choices(FRAGMENTS, k=chance.randint(1, 20))) for _ in range(count)]
    gemma_options = {"add_dummy_prefix": False, "user_defined_symbols": ["<left>", "\n\n", MARK * 2, "key"]}
    llama_options = {
        "model_type": "bpe",
        "vocab_size": 400,
        "byte_fallback": True,
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
    }
    cases = [
        *write_json_kinds(folder, texts),
        *write_sentencepiece(folder, texts, "bpe", **llama_options),
        *write_sentencepiece(folder, texts, "gemma", **llama_options, **gemma_options),
        *write_sentencepiece(folder, texts, "unigram", model_type="unigram", vocab_size=90),
        *write_tiktoken(folder, texts),
    ]
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    (folder / "expected.json").write_text(f'{{"texts":{json.dumps(texts)},"cases":[\n{lines}]}}\n')


if __name__ == "__main__":
    main()
