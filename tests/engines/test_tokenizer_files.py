"""A model folder's tokenizer against transformers."""

import pytest
import transformers

from app.engines.checkpoint import Checkpoint
from app.engines.tokenizer_files import FolderTokenizer
from app.runtime.prompts import PromptBuilder
from tests.support import tiny


@pytest.mark.parametrize(("adds_bos", "pad"), [(True, "<|end|>"), (False, "<s>")])
def test_padding_left_over_from_training_has_no_say_in_the_start_token(tmp_path, adds_bos, pad):
    tokenizer = tiny.make_tokenizer("bytes")
    backend = tokenizer.backend_tokenizer
    if not adds_bos:
        backend.post_processor = None
    backend.enable_padding(direction="left", length=32, pad_id=backend.token_to_id(pad), pad_token=pad)
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text("{}")
    assert Checkpoint(tmp_path).json("tokenizer.json")["padding"]

    expected = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)("The rent")["input_ids"]
    assert (expected[0] == tokenizer.bos_token_id) == adds_bos
    builder = PromptBuilder(FolderTokenizer(Checkpoint(tmp_path), len(tokenizer)), 64)
    assert builder.encode(["The rent"])[0].tolist() == expected
