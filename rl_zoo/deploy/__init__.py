"""Uses of a trained agent: play, video and export."""
