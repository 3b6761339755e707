"""One rank of a training run. It trains until SIGTERM and saves; started again, it trains a little more and ends."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import torch
from torch import distributed

CHECKPOINT = Path("/checkpoints/model.pt")
STEPS_AFTER_RESUMING = 20
# Longer than the hub would wait for the log of a job that it stops, if it did not follow the log to its end.
SECONDS_TO_SAVE = 8

rank, stopping = int(os.environ["JOB_COMPLETION_INDEX"]), threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())


def say(text):
    print(f"rank {rank}: {text}", flush=True)


def on_any_rank(condition):
    votes = torch.tensor(int(condition))
    distributed.all_reduce(votes)
    return bool(votes)


distributed.init_process_group("gloo", rank=rank, world_size=2)
peers = [None, None]
distributed.all_gather_object(peers, os.uname().nodename)
say(f"met {' and '.join(peers)}")

# Each rank draws its own samples, so the weights stay equal only if the gradients are exchanged.
torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
step, last = 0, None
if CHECKPOINT.exists():
    step, weights = torch.load(CHECKPOINT)
    model.load_state_dict(weights)
    last = step + STEPS_AFTER_RESUMING


def state():
    return f"step {step} with weights {[round(weight, 6) for weight in model.module.weight[0].tolist()]}"


say(f"began at {state()}")
while step != last:
    if on_any_rank(stopping.is_set()):
        say("got SIGTERM")
        if rank == 0:
            time.sleep(SECONDS_TO_SAVE)
            torch.save((step, model.state_dict()), CHECKPOINT)
        distributed.barrier()
        say(f"saved {state()}")
        distributed.destroy_process_group()
        sys.exit(128 + signal.SIGTERM)
    samples = torch.randn(64, 4)
    loss = torch.nn.functional.mse_loss(model(samples), samples @ torch.tensor([[1.0], [2.0], [3.0], [4.0]]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    step += 1
    say(f"step {step} loss {loss.item():.6f}")
    time.sleep(0.25)
say(f"ended at {state()}")
distributed.destroy_process_group()
