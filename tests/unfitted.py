"""Models as far as their rows and their program, for tests that need no fit."""

from pp_stonet.model.specification import Predictor, Specification
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.request import Request
from pp_stonet.terms.context import Network
from pp_stonet.terms.net import Net


def specified(data, target=None, **arguments):
    """The description and the rows of `ps.Model(data, target, **arguments)`."""
    description, training = specify(Request(data=data, target=target, **arguments))
    return description, training.rows


def one_net(family, inputs, network=None, outputs=1, beside=(), **fields):
    """A specification made by hand. By default its net is linear."""
    net = Net(inputs=tuple(inputs), network=network or Network((), "tanh", "laplace", False, 0.0))
    predictors = (Predictor(outputs=outputs),)
    return Specification(family=family, predictors=predictors, terms=(net, *beside), **fields)
