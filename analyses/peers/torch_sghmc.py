"""Algorithm 2 of the StoNet paper in plain PyTorch, with autograd, as its users would write it."""

import torch
from torch import nn


class StoNet:
    def __init__(self, sizes, variance=1e-6, epsilon=3e-8, gamma=1e-8, penalty=1e-3):
        self.layers = nn.ModuleList(map(nn.Linear, sizes[:-1], sizes[1:]))
        self.optimiser = torch.optim.SGD(self.layers.parameters(), lr=gamma)
        self.variance, self.epsilon, self.penalty = variance, epsilon, penalty

    def mean(self, i, below):
        return self.layers[i](torch.tanh(below) if i else below)

    def log_density(self, i, values):
        """log pi(Y_{i+1} | Y_i), where `values` runs from X to the response."""
        return -((values[i + 1] - self.mean(i, values[i])) ** 2).sum() / (2 * self.variance)

    def step(self, X, y):
        """One backward sweep of Langevin dynamics, and one step on the weights."""
        values = [X]
        with torch.no_grad():
            for i in range(len(self.layers) - 1):
                values.append(self.mean(i, values[-1]))
        values.append(y)
        for i in reversed(range(1, len(self.layers))):
            values[i].requires_grad_()
            both = self.log_density(i - 1, values) + self.log_density(i, values)
            (gradient,) = torch.autograd.grad(both, values[i])
            noise = (2 * self.epsilon) ** 0.5 * torch.randn_like(gradient)
            values[i] = values[i].detach() + self.epsilon * gradient + noise
        loss = -sum(self.log_density(i, values) for i in range(len(self.layers))) / len(X)
        loss += self.penalty * sum(layer.weight.abs().sum() for layer in self.layers)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()

    def train(self, X, y, steps, batch):
        X, y = torch.tensor(X), torch.tensor(y).reshape(len(y), -1)
        for _ in range(steps):
            index = torch.randint(len(X), (batch,))
            self.step(X[index], y[index])
