"""Jobs of several ranks. Each function that takes a rank runs in a process of its own."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from helpers import Trainer, assert_same, bits, damage, every_kind, in_processes, on_ranks, restore, save
from torch import nn
from torch.distributed._shard import sharded_tensor as sharded
from torch.distributed._shard.sharding_spec import ChunkShardingSpec
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

import cairnckpt
from cairnckpt import errors
from cairnckpt.__main__ import main
from cairnckpt.torch import Checkpointer, HeldBy, PerRank, StorageReader, StorageWriter, load


def wholes(seed):
    torch.manual_seed(seed)
    shapes = {"rows": (6, 5), "columns": (3, 7), "both": (5, 9), "twice": (9, 2), "hybrid": (600, 1000), "copies": (4,)}
    return {name: torch.randn(shape) for name, shape in (shapes | {"slice": (5, 3), "few": (1, 3), "half": (4, 2)}).items()}


def spread(seed):
    """Returns tensors in many layouts, with uneven and empty shards, on a mesh that the world size decides."""
    world = dist.get_world_size()
    line = init_device_mesh("cpu", (world,))
    grid = init_device_mesh("cpu", (2, 2) if world == 4 else (1, world), mesh_dim_names=("dp", "tp"))
    layouts = {
        "rows": (line, [Shard(0)]),
        "columns": (line, [Shard(1)]),
        "both": (grid, [Shard(1), Shard(0)]),
        "twice": (grid, [Shard(0), Shard(0)]),
        "hybrid": (grid, [Replicate(), Shard(0)]),
        "copies": (grid, [Replicate(), Replicate()]),
        "slice": (grid["tp"], [Shard(0)]),
        "few": (line, [Shard(0)]),
        "half": (DeviceMesh("cpu", [1, 2]), [Shard(0)]),
    }
    return {name: distribute_tensor(whole, *layouts[name], src_data_rank=None) for name, whole in wholes(seed).items()}


def locals_of(tensors):
    return {name: tensor.to_local() for name, tensor in tensors.items()}


class App(Trainer):
    """The wrapper of PyTorch's own recipe for DCP."""

    def state_dict(self):
        return dict(zip(("model", "optim"), get_state_dict(self.model, self.optim), strict=True))

    def load_state_dict(self, state):
        set_state_dict(self.model, self.optim, model_state_dict=state["model"], optim_state_dict=state["optim"])


def fsdp(model):
    fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))


def mixed(seed, steps):
    return {"spread": spread(seed), "app": App(seed, shard=fsdp).train(steps), "plain": every_kind(seed)}


def comparable(state):
    return {"spread": locals_of(state["spread"]), "app": state["app"].state_dict(), "plain": state["plain"]}


def save_three_ways(rank, folder):
    state = mixed(1, 2)
    dcp.save(state, checkpoint_id=folder / "dcp")
    dcp.save(state, storage_writer=StorageWriter(folder / "writer", 1))
    with Checkpointer(folder / "checkpointer", folder / "spool", check_replicas=True) as checkpointer:
        checkpointer.save(1, state)


def load_every_way(rank, folder):
    want = mixed(2, 0)
    dcp.load(want, checkpoint_id=folder / "dcp")
    assert_same(locals_of(want["spread"]), locals_of(spread(1)))
    for store in ("writer", "checkpointer", "imported"):
        for way in (restore, lambda store, state: dcp.load(state, storage_reader=StorageReader(store))):
            got = mixed(2, 0)
            way(folder / store, got)
            assert_same(comparable(got), comparable(want))


def test_sharded_state_equals_dcps_on_another_world_size(tmp_path):
    on_ranks(4, save_three_ways, tmp_path)
    assert main(["import", str(tmp_path / "dcp"), str(tmp_path / "imported")]) == 0
    on_ranks(3, load_every_way, tmp_path)
    state = {"spread": wholes(2)}
    load(tmp_path / "checkpointer", state)
    assert_same(state["spread"], wholes(1))


def two_dimensional(rank, store):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))

    def build(seed):
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Linear(6, 12), nn.Linear(12, 6))
        parallelize_module(model, mesh["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
        fully_shard(model, mesh=mesh["dp"])
        comb = distribute_tensor(torch.randn(8, 3), mesh["tp"], [_StridedShard(0, split_factor=2)], src_data_rank=None)
        return {"model": model, "optim": torch.optim.Adam(model.parameters()), "comb": comb}

    def step(state):
        state["model"](torch.ones(2, 6)).square().sum().backward()
        state["optim"].step()
        state["optim"].zero_grad()
        return state["model"].state_dict()

    first, second = build(1), build(2)
    step(first)
    save(store, first)
    restore(store, second)
    with cairnckpt.open(store).snapshot() as snapshot:
        for name, tensor in ({f"model.{k}": v for k, v in first["model"].state_dict().items()} | {"comb": first["comb"]}).items():
            assert snapshot.read(name).tobytes() == bits(tensor), name
    assert_same(second["comb"], first["comb"])
    assert_same(step(second), step(first))
    with pytest.raises(errors.InvalidStateError, match="redistribute"):
        save(store, {"sum": DTensor.from_local(torch.ones(2), mesh["tp"], [Partial()])})


def test_fsdp2_over_tensor_parallelism(store):
    on_ranks(4, two_dimensional, store)


def stages(rank, store):
    def build(seed):
        stage = rank // 2
        torch.manual_seed(seed + 10 * stage)
        weight = distribute_tensor(torch.randn(4, 2), mesh["dp"], [Shard(0)], src_data_rank=None)
        own = {"weight": weight, "buffer": torch.randn(2), "settings": {"lr": seed + stage}, "blob": bytes([seed])}
        flat = torch.randn(3)
        flat.global_shape, flat.global_offsets, flat.local_offsets, flat.local_sizes = (8,), ((2 * rank,),), ((1,),), ((2,),)
        return {f"stage{stage}": HeldBy([2 * stage, 2 * stage + 1], own), "flat": flat}

    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("pp", "dp"))
    first, second, name = build(1), build(2), f"stage{rank // 2}"
    save(store, first)
    restore(store, second)
    assert_same(second[name].value, first[name].value)
    assert_same(second["flat"][1:], first["flat"][1:])
    with pytest.raises(errors.RefusedError, match="HeldBy"):
        save(store, {name: first[name].value})


def test_values_that_only_some_ranks_hold(store):
    on_ranks(4, stages, store)


def save_per_rank(rank, store):
    def build(seed):
        return {
            "rng": PerRank(torch.Generator().manual_seed(seed)),
            "data": PerRank({"unread": [seed], "seen": torch.tensor([seed])}),
        }

    with pytest.raises(errors.RefusedError, match="PerRank"):
        save(store, {"cursor": rank})
    with pytest.raises(errors.RefusedError, match="in one order"):
        save(store, {"heads": {key: torch.ones(1) for key in ("ab", "ba")[rank]}})
    first, second = build(rank), build(9)
    save(store, first)
    restore(store, second)
    assert_same(second["data"].value, first["data"].value)
    assert_same(second["rng"].value.get_state(), first["rng"].value.get_state())


def test_per_rank_values_come_back_or_are_dealt_out(store):
    on_ranks(2, save_per_rank, store)
    generator, data = torch.Generator().manual_seed(5), {"unread": [], "seen": torch.tensor([0])}
    with pytest.raises(errors.MismatchError, match="redeal"):
        restore(store, {"rng": PerRank(generator), "data": PerRank(data)})

    def gather(old):
        return {"unread": [n for own in old for n in own["unread"]], "seen": sum(own["seen"] for own in old)}

    with pytest.raises(errors.MismatchError, match="'data.more' is in only one"):
        load(store, {"data": PerRank(data, redeal=lambda old: gather(old) | {"more": torch.ones(1)})})
    assert not data["seen"].any()
    restore(store, {"rng": PerRank(generator, redeal=lambda old: None), "data": PerRank(data, redeal=gather)})
    assert (data["unread"], data["seen"].tolist(), generator.initial_seed()) == ([0, 1], [1], 5)


def batch_norm(rank, store):
    def state_of(model):
        return {"parameters": dict(model.named_parameters()), "buffers": PerRank(dict(model.named_buffers()))}

    first, second = nn.BatchNorm1d(2), nn.BatchNorm1d(2)
    first(torch.full((3, 2), rank + 1.0))
    save(store, state_of(first))
    restore(store, state_of(second))
    assert_same(second.state_dict(), first.state_dict())


def test_each_rank_can_keep_its_batch_statistics(store):
    on_ranks(2, batch_norm, store)


def sharded_tensor(rank, store):
    spec = ChunkShardingSpec(0, ["rank:0/cpu", "rank:1/cpu"])
    torch.manual_seed(rank)
    first, second = sharded.rand(spec, 5, 3), sharded.zeros(spec, 5, 3)
    with pytest.raises(errors.InvalidStateError, match="ShardedTensor"):
        save(store, {"w": first})
    dcp.save({"w": first}, storage_writer=StorageWriter(store, 1))
    dcp.load({"w": second}, storage_reader=StorageReader(store))
    assert_same(second.local_tensor(), first.local_tensor())


def test_the_sharded_tensors_of_fsdp1_go_through_dcp(store):
    on_ranks(2, sharded_tensor, store)


def fail_alone(rank, store, spool):
    """There is no process group here, so a collective would raise."""
    with Checkpointer(store, spool, rank=rank, world=2) as checkpointer:
        if rank == 1:
            with pytest.raises(errors.InvalidStateError):
                checkpointer.save(1, {"w": object()})
        else:
            checkpointer.save(1, {"w": torch.ones(2)})
        assert checkpointer.save(2, {"w": torch.ones(2)}) == "1-2"
        checkpointer.wait()
        with pytest.raises(errors.MismatchError) as raised:
            checkpointer.restore({"w": torch.ones(2 + rank)})
        assert isinstance(raised.value, errors.PeerError) == (rank == 0)


def test_a_failure_on_one_rank_leaves_the_ranks_in_step(store, spool):
    assert in_processes(2, fail_alone, store, spool) == [0, 0]
    assert [c.step for c in cairnckpt.open(store).checkpoints()] == [2]


def through_dcp(rank, store):
    def build(seed):
        torch.manual_seed(seed)
        return {"w": distribute_tensor(torch.randn(4, 64), mesh, [Shard(0)], src_data_rank=None), "a": seed, "b": seed, "c": seed}

    mesh, planner = init_device_mesh("cpu", (2,)), dcp.DefaultSavePlanner(enable_plan_caching=True)
    with Checkpointer(store, transfer=cairnckpt.Transfer(compression="off")) as checkpointer:
        for step in (1, 2, 3):
            dcp.async_save(build(step), storage_writer=StorageWriter(checkpointer, step), planner=planner).result()
            checkpointer.wait()
        assert [entry.kind for entry in cairnckpt.open(store).snapshot().entries][:3] == ["json"] * 3

        # The ranks have looked at different moments, and rank 0 decides.
        state = build(0)
        dcp.load(state, storage_reader=StorageReader(store, step=1 + rank))
        assert_same(state, build(1))

        if rank == 1:
            damage(store, bits(build(3)["w"].to_local()))
        dist.barrier()
        restored = checkpointer.restore_with(lambda snapshot: dcp.load(state, storage_reader=StorageReader(snapshot)))
        assert (restored.step, restored.skipped[0].step) == (2, 3)
        assert_same(state, build(2))
        with pytest.raises(dcp.CheckpointException, match="must be the same"):
            dcp.save({"n": 1}, storage_writer=StorageWriter(checkpointer, 4), no_dist=True)


def test_dcp_over_a_checkpointer_falls_back_on_all_ranks(store):
    on_ranks(2, through_dcp, store)
