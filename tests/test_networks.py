import pytest
import torch
from torch.nn import functional as F

from rlpipe.algorithms.dqn.network import QNetwork
from rlpipe.algorithms.dqn.params import DQNParams
from rlpipe.envs.params import Spaces
from rlpipe.networks.layers import Conv, Dense
from rlpipe.networks.normalizer import Normalizer


def spaces(*shape, stack=4):
    return Spaces(
        shape=shape, image=len(shape) == 3, stack=stack, action_kind="discrete", action_count=6
    )


@pytest.mark.parametrize(
    ("kernel", "stride", "width"), [(4, 2, 20), (8, 4, 36), (4, 2, 21), (3, 1, 9)]
)
def test_conv_equals_the_plain_one_with_its_gradients(kernel, stride, width):
    torch.manual_seed(0)
    conv = Conv(3, 5, kernel, stride).to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 17, width).to(memory_format=torch.channels_last).requires_grad_()
    ours, plain = conv(x), F.conv2d(x, conv.weight, conv.bias, stride).relu()
    torch.testing.assert_close(ours, plain)
    grads = [torch.autograd.grad(y.square().mean(), [x, *conv.parameters()]) for y in (ours, plain)]
    torch.testing.assert_close(*grads)


def test_pixels_are_centred_exactly_in_either_precision():
    torch.manual_seed(0)
    normalizer, mean = Normalizer(spaces(4, 5, 7)), 255 * torch.rand(35)
    normalizer.fit(mean, torch.ones(35))
    pixels = torch.randint(256, (3, 4, 5, 7), dtype=torch.uint8)
    wanted = (pixels - mean.round().view(5, 7)) / 32
    assert torch.equal(normalizer(pixels), wanted)
    normalizer.precision = torch.bfloat16
    assert torch.equal(normalizer(pixels).float(), wanted)


def test_a_constant_feature_is_not_blown_up():
    normalizer = Normalizer(spaces(2, stack=1))
    normalizer.fit(torch.tensor([1.0, 5.0]), torch.tensor([2.0, 0.0]))
    assert normalizer(torch.tensor([[5.0, 6.0]])).tolist() == [[2, 1]]


def test_a_target_layer_sees_newly_loaded_weights():
    target, online = Dense(4, 64, "none").requires_grad_(False), Dense(4, 64, "none")
    x = torch.ones(1, 4, dtype=torch.bfloat16)
    assert not torch.equal(target(x), online(x))
    target.load_state_dict(online.state_dict())
    assert torch.equal(target(x), online(x))


def test_the_nature_network_has_the_papers_layers():
    params = DQNParams(
        algorithm="dqn", dueling=False, network={"encoder": "nature", "hidden": [512]}
    )
    network = QNetwork(params, spaces(4, 84, 84))
    assert {name: tuple(x.weight.shape) for name, x in network.layers().items()} == {
        "conv1": (32, 4, 8, 8),
        "conv2": (64, 32, 4, 4),
        "conv3": (64, 64, 3, 3),
        "fc1": (512, 3136),
        "fc2": (6, 512),
    }
    network.input.precision = torch.bfloat16
    assert network(torch.zeros(1, 4, 84, 84, dtype=torch.uint8)).dtype == torch.float32
