"""Stable-Baselines3's PPO on CartPole, as a linear policy on tiles. Needs the sb3 extra."""

import argparse

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from tilecode_rl import evaluate
from tilecode_rl.sb3 import TileCodingExtractor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a small run")
quick = parser.parse_args().quick

model = PPO(
    "MlpPolicy",
    make_vec_env("CartPole-v1", n_envs=8, seed=0),
    policy_kwargs={"features_extractor_class": TileCodingExtractor, "net_arch": []},
    learning_rate=0.01,  # A linear policy takes larger steps than a network.
    n_steps=128,
    batch_size=256,
    seed=0,
    device="cpu",
)
model.learn(1_000 if quick else 30_000)
returns = evaluate(model, "CartPole-v1", n_episodes=2 if quick else 20)
print(f"Mean return over {len(returns)} episodes: {returns.mean():.1f}")
