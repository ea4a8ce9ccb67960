"""Which resources count as GPUs or the like. The names are those that the vendors' device plug-ins register."""

import pytest

from reconciler.model.quantities import is_accelerator
from tests.support.site import GPU
from tests.support.world import World, node

ACCELERATORS = """
nvidia.com/gpu nvidia.com/gpu.shared nvidia.com/gpu-a100 nvidia.com/pgpu nvidia.com/mig-1g.5gb nvidia.com/mig-1g.10gb.me
nvidia.com/mig-1c.3g.20gb nvidia.com/mig-1g.5gb.shared amd.com/gpu amd.com/cpx_nps4 gpu.intel.com/i915 gpu.intel.com/xe
habana.ai/gaudi google.com/tpu cloud-tpus.google.com/v3 cloud-tpus.google.com/preemptible-v2 aws.amazon.com/neuron
aws.amazon.com/neuroncore aws.amazon.com/neurondevice huawei.com/Ascend910 huawei.com/Ascend910B4-1 huawei.com/npu
huawei.com/Ascend310P-4c.3cpu volcano.sh/vgpu-number cambricon.com/vmlu hygon.com/dcunum iluvatar.ai/MR-V100-vgpu
metax-tech.com/sgpu mthreads.com/vgpu kunlunxin.com/xpu enflame.com/gcu example.com/gpu
"""
OTHERS = """
cpu memory gpu nvidia.com/gpumem nvidia.com/gpumem-percentage nvidia.com/gpucores nvidia.com/priority amd.com/gpumem
volcano.sh/vgpu-memory volcano.sh/vgpu-cores huawei.com/Ascend910B4-1-memory huawei.com/Ascend910B2-core
gpu.intel.com/millicores gpu.intel.com/memory.max gpu.intel.com/i915_monitoring mthreads.com/sgpu-memory
kunlunxin.com/vxpu-memory cambricon.com/mlu.smlu.vmemory aliyun.com/gpu-mem example.com/output example.com/input
example.com/gpu-license gpu.example.com/nic rdma/hca vpc.amazonaws.com/efa
"""


def test_a_resource_is_an_accelerator_by_its_whole_name():
    assert [name for name in ACCELERATORS.split() if not is_accelerator(name)] == []
    assert [name for name in OTHERS.split() if is_accelerator(name)] == []


@pytest.mark.parametrize("resource", ["example.com/output", "nvidia.com/gpumem"])
def test_a_node_that_offers_something_else_is_not_kept_free_as_a_gpu_node(resource):
    plain = node("plain", 0)
    plain["status"]["allocatable"][resource] = "1000"
    world = World([node("with-gpus", 8), plain]).queue("a").waiting("a", "prepare", task={"resources": {"cpu": 1}})
    assert world.plan().jobs["ml/prepare"].message == "on plain"


def test_memory_of_a_gpu_does_not_decide_a_guarantee_of_gpus():
    shared = node("n", 8)
    shared["status"]["allocatable"]["nvidia.com/gpumem"] = "80000"
    world = World([shared]).queue("a", min={GPU: 4, "nvidia.com/gpumem": 1000}).queue("b").running("b", gpus=8)
    world.waiting("a", "owner", task={"resources": {GPU: 4, "nvidia.com/gpumem": 2000}}).advance(60)
    assert world.phase("owner") == "Running"
