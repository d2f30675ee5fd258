"""Writes a tiny random BERT, with the embeddings that Transformers gives some texts.

Run from the repository root: python scripts/make_bert_fixture.py
The stored index in tests/fixtures/index-1 opens only with the weights that it was built with.
"""

import json
import string
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import BertConfig, BertModel

FOLDER = Path("tests/fixtures/bert")
POSITIONS = 64
# Two of one length, one that is cut, and one outside the vocabulary.
TEXTS = ["query: Lima", "passage: Peru\nIts capital", "query: Oslo", "a long text " * 9, "東京 é!"]


def make_tokenizer() -> Tokenizer:
    letters = string.ascii_lowercase
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "query", "passage", ":", ".", *letters]
    words += [f"##{letter}" for letter in letters]
    tokenizer = Tokenizer(models.WordPiece({w: at for at, w in enumerate(words)}))
    tokenizer.add_special_tokens(words[:4])
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    # Published tokenizers come with padding switched on, which kr1 must switch off.
    tokenizer.enable_padding(length=POSITIONS)
    return tokenizer


def main() -> None:
    torch.manual_seed(0)
    tokenizer = make_tokenizer()
    config = BertConfig(
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=20,
        intermediate_size=24,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=POSITIONS,
    )
    model = BertModel(config, add_pooling_layer=False).eval().requires_grad_(False)
    # Biases and norms too, which would otherwise be 0 and 1 and hide a fault.
    for parameter in model.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(FOLDER)
    tokenizer.save(str(FOLDER / "tokenizer.json"), pretty=False)

    tokenizer.enable_truncation(POSITIONS)
    encodings = tokenizer.encode_batch(TEXTS)
    ids = torch.tensor([encoding.ids for encoding in encodings])
    mask = torch.tensor([encoding.attention_mask for encoding in encodings])
    states = model(input_ids=ids, attention_mask=mask).last_hidden_state
    vectors = torch.nn.functional.normalize((states * mask[..., None]).sum(1), dim=1)
    expected = {"texts": TEXTS, "vectors": vectors.tolist()}
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
