"""A rule of your own: Sarsa with a step size for each weight, after AdaGrad."""

import sys

from tilecode_rl import RuleAgent, UpdateRule, evaluate


def adagrad_sarsa(tables, step, options):
    error = step.reward + options.gamma * step.next_values[step.next_action] - step.value
    for tile in step.tiles:
        tables.squares[tile, step.action] += error**2
        size = options.rate / (tables.squares[tile, step.action] + 1e-8) ** 0.5
        tables.weights[tile, step.action] += size * error / len(step.tiles)
    return error


rule = UpdateRule(adagrad_sarsa, arrays=["squares"], options={"rate": 10.0})

if __name__ == "__main__":
    agent = RuleAgent("MountainCar-v0", rule, seed=0)
    agent.learn(500_000 if "--quick" in sys.argv else 2_000_000)
    print(f"Mean return: {evaluate(agent, 'MountainCar-v0').mean():.1f}")
