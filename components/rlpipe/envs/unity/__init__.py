"""Unity ML-Agents builds, whose scenes hold many agents."""
