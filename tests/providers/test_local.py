"""The real loading and scoring code, on tiny models with random weights. `make demo` runs a trained one."""

import pytest

from tests.support.project import outcomes
from tests.support.sessions import simple

torch = pytest.importorskip("torch", reason="needs the local extra")
transformers = pytest.importorskip("transformers")

WORDS = ["<unk>", "<pad>", "</s>", "yes", "no", "Yes", "No", "tests", "polite", "pytest", "agent", "the"]


def save_model(folder, causal, seed=0):
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({word: id for id, word in enumerate(WORDS)}, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="</s>", model_max_length=300)
    torch.manual_seed(seed)
    if causal:
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.LlamaConfig(vocab_size=len(WORDS), initializer_range=0.3, **sizes)
        model = transformers.LlamaForCausalLM(config)
        tokenizer.chat_template = "{{ messages[0]['content'] }} </s>"
    else:
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(vocab_size=len(WORDS), decoder_start_token_id=1, **sizes)
        model = transformers.T5ForConditionalGeneration(config)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def scores(report):
    return [result["consensus"]["runs"][0]["score"] for result in report["evalResults"]]


@pytest.mark.parametrize("causal", [True, False])
def test_one_pass_answers_for_the_ensemble(project, causal):
    save_model(project.root / "model", causal)
    project.configure(["the agent ran the tests", "polite polite polite"], model="local/model")
    project.trace()
    report = project.json("run")
    assert (report["turns"], [len(each["consensus"]["runs"]) for each in report["evalResults"]]) == (2, [3, 3])
    assert all(0 < score < 1 for score in scores(report))
    assert len(set(scores(report))) == 2
    assert project.json("run", "--runs", 5)["requests"] == 0
    project.configure(["polite polite polite"], model=None)
    alone = project.json("run", "--local", "--model", "model", "--no-cache")
    assert scores(alone) == pytest.approx(scores(report)[1:], abs=0.001)


def test_new_weights_in_the_same_folder_judge_again(project):
    project.configure(model="local/model")
    project.trace()
    for seed in (0, 1):
        save_model(project.root / "model", True, seed)
        assert project.json("run")["turns"] == 1


def test_a_state_beyond_the_context_is_an_error_for_that_trace(project):
    save_model(project.root / "model", True)
    project.configure(model="local/model")
    project.trace("a", simple("word " * 400)), project.trace("b")
    report = project.json("run")
    assert outcomes(report)[0] == "error" != outcomes(report)[1]
    assert "this model reads 300" in report["evalResults"][0]["error"]


def test_a_model_that_cannot_be_loaded_is_named(project):
    project.configure()
    project.trace()
    assert "local/Qwen/Qwen3-4B-Instruct-2507" in project.refusal("run", "--local", "--offline")
