"""A rule of your own: Q-learning that explores by a bonus for tiles it has seldom met."""

import math
import sys

from tilecode_rl import RuleAgent, UpdateRule, evaluate


def count_bonus(tables, step, options):
    visits = 0.0
    for tile in step.tiles:
        count = tables.visits[tile, step.action] + 1
        tables.visits[tile, step.action] = count
        visits += count
    bonus = options.bonus * math.sqrt(len(step.tiles) / visits)
    error = step.reward + bonus + options.gamma * step.best_value - step.value
    change = step.alpha * error / len(step.tiles)
    for tile in step.tiles:
        tables.weights[tile, step.action] += change
    return error


rule = UpdateRule(count_bonus, arrays=["visits"], options={"bonus": 1.0})

if __name__ == "__main__":
    agent = RuleAgent("MountainCar-v0", rule, bonus=0.5, seed=0)
    agent.learn(500_000 if "--quick" in sys.argv else 2_000_000)
    print(f"Mean return: {evaluate(agent, 'MountainCar-v0').mean():.1f}")
