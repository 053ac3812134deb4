"""PPO on CoinRun. Its data depends on the policy, so it shares only the layers with the rest."""
