"""What a run leaves behind: its folder, its manifest, MLflow's copy and the terminal's text."""
