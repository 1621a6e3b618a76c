"""The transformers side of the round trip. Nothing here downloads anything."""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

WORDS = "the quick brown fox jumps over a lazy dog"


def save(directory: Path) -> None:
    """Writes a small model in float32, in several files, with tied embeddings and a tokenizer."""
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=64, hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=4, tie_word_embeddings=True
    )
    model = LlamaForCausalLM(config)
    with torch.no_grad():  # These lie halfway between two values of bfloat16.
        model.model.norm.weight[:4] = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8, -1 - 3 * 2**-8])
    model.save_pretrained(directory, max_shard_size="30KB")
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(["?", *WORDS.split()])}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, chat_template="{{ messages[0].content }}")
    tokenizer.save_pretrained(directory)


def logits(directory: Path, dtype: torch.dtype | str) -> torch.Tensor:
    tokens = AutoTokenizer.from_pretrained(directory).apply_chat_template([{"content": WORDS}], return_tensors="pt")
    model, loading = AutoModelForCausalLM.from_pretrained(directory, dtype=dtype, output_loading_info=True)
    assert not any(loading.values()), loading
    return model(tokens["input_ids"]).logits


def tensors(directory: Path) -> dict[str, torch.Tensor]:
    return {name: tensor for file in directory.glob("*.safetensors") for name, tensor in load_file(file).items()}


def compare(original: Path, exported: Path) -> None:
    """Checks that an export is the original as PyTorch converts it to bfloat16, bit for bit."""
    rounded = {name: tensor.bfloat16() for name, tensor in tensors(original).items()}
    torch.testing.assert_close(tensors(exported), rounded, rtol=0, atol=0)
    torch.testing.assert_close(logits(exported, "auto"), logits(original, torch.bfloat16), rtol=0, atol=0)
    print(f"{len(rounded)} tensors and the outputs are equal")


if __name__ == "__main__":
    if sys.argv[1] == "save":
        save(Path(sys.argv[2]))
    else:
        compare(Path(sys.argv[2]), Path(sys.argv[3]))
