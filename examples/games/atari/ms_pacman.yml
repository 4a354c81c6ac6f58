# Start the emulator first: python examples/games/atari/server.py
format: 1
socket: {port: 7600}

actions: [none, up, down, left, right]
frame_skip: 4
max_steps: 27_000
observation: {region: [0, 0, 160, 172], size: [84, 84]}

values:
  # Read from the pixels. To use the emulator's own count: {sent: score, reward: 0.1}
  score: {region: [52, 184, 56, 13], digits: digits, reward: 0.1, max_change: 5000}
  lives: {sent: lives, reward: 5}
