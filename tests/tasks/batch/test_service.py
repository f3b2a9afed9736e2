from app.errors import TooLarge, Unavailable
from app.tasks.batch.service import is_fault_of_text


def test_a_text_with_too_many_windows_fails_its_row_and_not_the_run():
    assert is_fault_of_text(TooLarge("Too many.", "too_many_prompts", "questions"))
    assert not is_fault_of_text(Unavailable("Down.", "server_unreachable"))
