"""A real llama-server on 127.0.0.1. Import the fixture `llama_url` into a test module or a conftest.

It needs `llama-server` on PATH or in $LLAMA_SERVER, and a chat model's file in $CASCADE_TEST_GGUF.
"""

import os
import shutil

import pytest

from tests.support.programs import free_port, serving

MODEL = "small"
# ChatML. A model this small answers in one letter only after it has seen that done, so the template shows it.
TEMPLATE = """
{%- macro turn(role, text) %}{{ '<|im_start|>' + role + '\\n' + text + '<|im_end|>\\n' }}{% endmacro %}
{%- for message in messages %}
{{- turn(message.role, message.content) }}
{%- if 'Reply with the one letter' in message.content %}
{%- for letter in ['A', 'B', 'B', 'A'] %}{{ turn('user', '{"answer":"an example"}') }}{{ turn('assistant', letter) }}
{%- endfor %}
{%- endif %}
{%- endfor %}
{{- '<|im_start|>assistant\\n' if add_generation_prompt }}"""


def llama_judge(url, **more):
    """The settings of a judge that calls the server."""
    free = {"input": 0, "output": 0}
    return {"provider": "openai", "model": MODEL, "base_url": url, "api_key_env": "none", "price": free, **more}


@pytest.fixture(scope="session")
def llama_url():
    program = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
    model = os.environ.get("CASCADE_TEST_GGUF")
    if not (program and model):
        pytest.skip("needs llama-server and CASCADE_TEST_GGUF")
    port = free_port()
    command = [program, "-m", model, "--alias", MODEL, "--host", "127.0.0.1", "--port", str(port)]
    # One thread: llama.cpp's threads spin, and crawl when they share their cores.
    command += ["--threads", "1", "--parallel", "1", "--ctx-size", "2048", "--jinja", "--chat-template", TEMPLATE]
    with serving(command, port, "/health"):
        yield f"http://127.0.0.1:{port}/v1"
