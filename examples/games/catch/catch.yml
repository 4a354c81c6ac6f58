# Start the game first: python examples/games/catch/catch.py
format: 1
screen:
  region: [100, 100, 240, 280]  # left, top, width, height
  click: [120, 20]              # gives the window the keyboard
anchor: {region: [4, 6, 78, 28], image: pictures/anchor.png}

actions: [none, left, right]
step_rate: 15
observation: {region: [0, 40, 240, 240], size: [12, 12]}

values:
  score: {region: [86, 6, 60, 28], digits: digits, reward: 1, max_change: 1}
  lives: {region: [164, 8, 72, 24], icon: pictures/life.png, reward: 1, max_change: 1}
death_penalty: 1

menus:
  title: {region: [60, 135, 120, 30], image: pictures/title.png, keys: enter, ends: quit}
  lost: {region: [60, 135, 120, 30], image: pictures/lost.png, keys: enter, ends: death}
  won: {region: [60, 135, 120, 30], image: pictures/won.png, keys: enter, ends: win}
  paused: {region: [60, 135, 120, 30], image: pictures/paused.png, keys: p}
pause: p
restart: esc
