import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mcpyard import Episode, load_task
from mcpyard.deadline import Timer, TooSlow, interrupt_slow_tools

ENVIRONMENT = '''
from mcpyard import Context, Environment

env = Environment("words", schema="CREATE TABLE words (id INTEGER PRIMARY KEY, word TEXT NOT NULL)")

@env.tool
def add(ctx: Context) -> dict:
    """Add this folder's word."""
    import helper
    return ctx.insert("words", word=helper.WORD)
'''
CHECKS = """
import helper

def right_word(evidence):
    from parts.late import WORD
    helper.SEEN.append(evidence.changes[0].after["word"])
    return helper.SEEN == [WORD] == [helper.WORD] == [evidence.reply]
"""


@pytest.fixture(autouse=True)
def _switch_threads_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def on_threads(work, inputs):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(work, inputs))


def word_task(word):
    files = {
        "words.py": ENVIRONMENT,
        "checks.py": CHECKS,
        "helper.py": f"WORD = {word!r}\nSEEN = []",
        "parts/__init__.py": "",
        "parts/late.py": f"WORD = {word!r}",
        "t.toml": f"""
            prompt = "p"
            environment = "words.py"
            expect = [{{ added = "words", row.word = "{word}" }}]
            python = [{{ file = "checks.py", function = "right_word" }}]
            solution = [{{ tool = "add" }}]
            solution_reply = "{word}"
        """,
    }
    Path(word, "parts").mkdir(parents=True)
    for name, text in files.items():
        Path(word, name).write_text(text)
    return load_task(f"{word}/t.toml")


def test_tasks_whose_neighbours_share_names_are_graded_right_on_any_thread():
    def attempt(task):
        episode = Episode(task)
        return episode.grade(episode.play()).reasons

    assert on_threads(attempt, [word_task("left"), word_task("right")] * 150) == [[]] * 300


def test_episodes_on_threads_keep_their_own_rows_clock_and_randomness():
    trunk = Episode("replenish")

    def attempt(number):
        episode = trunk.fork()
        episode.skip(number)
        episode.play()
        episode.call("add_product", sku=f"T-{number}", name=f"word{number}", category="c", price_cents=1)
        found = episode.call("search_products", words=f"word{number}").value["products"]
        return episode.state_hash(), found, episode.query("SELECT datetime('now'), random()")

    assert on_threads(attempt, range(60)) == [attempt(number) for number in range(60)]


def test_a_call_on_another_thread_leaves_the_main_thread_s_timer_alone():
    def time_left_after_a_call_elsewhere():
        on_threads(lambda _: Episode("demo").call("list_items"), [1])
        return signal.getitimer(signal.ITIMER_REAL)[0]

    interrupt_slow_tools()
    assert Timer(1000, "it").run(time_left_after_a_call_elsewhere) > 100
    with pytest.raises(TooSlow):
        Timer(0.01, "it").run(threading.Event().wait)
