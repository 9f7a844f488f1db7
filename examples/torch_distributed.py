"""Two processes train one torch model, and merge what each has measured."""

import datetime
import os
import socket

import torch
import torch.distributed as dist
import torch.multiprocessing

import arraymetrics as am

PROCESSES = 2

metrics = am.MetricSet({"loss": am.mean_of("loss"), "R2": am.r2_score, "worst": am.max_error})


def run(rank, port):
    store = dist.TCPStore("127.0.0.1", port, timeout=datetime.timedelta(seconds=120))
    dist.init_process_group("gloo", store=store, rank=rank, world_size=PROCESSES)
    torch.manual_seed(0)
    x = torch.randn(1001, 3)
    y = x @ torch.tensor([1.0, -2.0, 3.0]) + 0.1 * torch.randn(1001)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.2)

    for _ in range(2):
        state = None
        for rows in torch.arange(rank, len(y), PROCESSES).split(64):
            predictions = model(x[rows])
            loss = am.mean_squared_error(y[rows], predictions)  # It carries the gradient.
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            state = metrics.update(state, y[rows], predictions, loss=loss)  # This holds no graph.

        states = [None] * PROCESSES
        dist.all_gather_object(states, state)
        values = am.flatten(metrics.compute(metrics.merge(*states)))
        if rank == 0:
            print(values)

    # The logged losses, of uneven batches on both processes, average to the epoch's own.
    assert abs(1 - values["loss"] / y.double().var(correction=0) - values["R2"]) < 1e-9
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # The loopback interface, on Linux.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    server = dist.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    torch.multiprocessing.spawn(run, (port,), nprocs=PROCESSES)
