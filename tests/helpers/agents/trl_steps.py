"""In TRL's Python: one GRPO step and one SFT step of a tiny random network. Prints what they saw.

The network's samples are scripted, because it would never write a call. All else is TRL's own.
"""

import json
import sys
from importlib.resources import files
from pathlib import Path

import torch
from datasets import load_dataset
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from mcpyard import InputError, Task
from mcpyard.bridges.trainers.trl import grpo_arguments
from mcpyard.cli.main import main as mcpyard

TASKS = sys.argv[1]
PLAYS = json.loads(sys.argv[2])
START = "<|im_start|>"
END = "<|im_end|>"
QUIET = {"report_to": "none", "save_strategy": "no", "use_cpu": True, "bf16": False, "disable_tqdm": True}
ONE_STEP = {"max_steps": 1, "logging_steps": 1}
seen = {"prompts": {}}


def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    bytewise = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = decoders.ByteLevel()
    bytewise.add_special_tokens([START, END, "<|pad|>"])
    template = (files("trl") / "chat_templates/qwen2_5.jinja").read_text()
    return PreTrainedTokenizerFast(
        tokenizer_object=bytewise, eos_token=END, pad_token="<|pad|>", chat_template=template
    )


tokenizer = byte_tokenizer()


def next_message(history, is_idle):
    name = history.partition(f"{START}user\n")[2].partition(END)[0]
    seen["prompts"][name] = history if not is_idle else seen["prompts"][name]
    move = "No." if is_idle else PLAYS[name][history.count(f"{START}assistant") - 1]
    if isinstance(move, str):
        return move + END
    return f"<tool_call>\n{json.dumps({'name': move[0], 'arguments': move[1]})}\n</tool_call>{END}"


class ScriptedNetwork(LlamaForCausalLM):
    def generate(self, input_ids, **_):
        """Of each prompt's two samples, the first follows its play and the second does nothing."""
        histories = tokenizer.batch_decode(input_ids)
        texts = [next_message(each, each in histories[:index]) for index, each in enumerate(histories)]
        samples = tokenizer(texts, padding=True, padding_side="right", return_tensors="pt")["input_ids"]
        return torch.cat([input_ids, samples], dim=1)


def tiny(kind):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return kind(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=8000, **sizes))


class WatchedTrainer(GRPOTrainer):
    def compute_loss(self, model, inputs, *args, **options):
        texts = tokenizer.batch_decode(inputs["prompt_ids"])
        for text, advantage in zip(texts, inputs["advantages"].tolist(), strict=True):
            name = text.partition(f"{START}user\n")[2].partition(END)[0]
            seen.setdefault("advantages", {}).setdefault(name, []).append(advantage)
        return super().compute_loss(model, inputs, *args, **options)


def grpo_step():
    network = tiny(ScriptedNetwork)
    before = network.lm_head.weight.clone()
    batch = {"num_generations": 2, "per_device_train_batch_size": 2 * len(PLAYS)}
    config = GRPOConfig("grpo", max_completion_length=1000, learning_rate=0.01, **batch, **ONE_STEP, **QUIET)
    arguments = grpo_arguments(TASKS, output="run")
    trainer = WatchedTrainer(network, args=config, processing_class=tokenizer, **arguments)
    trainer.train()
    seen["grpo"] = trainer.state.log_history[0]
    seen["weights_moved"] = not torch.equal(before, network.lm_head.weight)


def sft_step():
    mcpyard(["report", "run", "--sft", "sft.jsonl"])
    dataset = load_dataset("json", data_files="sft.jsonl", split="train")
    config = SFTConfig("sft", max_length=None, per_device_train_batch_size=1, **ONE_STEP, **QUIET)
    trainer = SFTTrainer(tiny(LlamaForCausalLM), config, train_dataset=dataset, processing_class=tokenizer)
    trainer.train()
    seen["sft"] = trainer.state.log_history[0]
    seen["sft_texts"] = tokenizer.batch_decode(list(trainer.train_dataset["input_ids"]))


def refusals():
    turns = [{"say": "Go on.", "tools": ["list_items"]}]
    model_user = {"model": "any", "brief": "You want a bolt."}
    common = {"prompt": "Add a bolt.", "environment": "items", "expect": [{"added": "items"}]}
    try:
        grpo_arguments([Task(name="a", turn=turns, **common), Task(name="b", user=model_user, **common)])
    except InputError as error:
        seen["refusals"] = str(error)


grpo_step()
sft_step()
refusals()
Path("seen.json").write_text(json.dumps(seen))
