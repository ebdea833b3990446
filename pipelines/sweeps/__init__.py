"""Many runs from one command: Hydra's tasks, the parent run and the leaderboard."""
