site_name: rl_zoo
site_dir: build/site
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
hooks: [scripts/site_hooks.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: sphinx
            docstring_section_style: list
            docstring_options: {warnings: false}
            heading_level: 3
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
            filters: ["!^_", "!^(step|observation|action|reward|stepper_for|reset_model)$"]
extra_css: [site.css]
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
nav:
  - Contents: index.md
  - Start:
      - Overview: about/README.md
      - start/install.md
      - Tutorial: start/tutorial.md
      - start/from-rl-zoo3.md
  - Guides:
      - Train: [guides/training.md, guides/configuration.md, guides/algorithms.md, guides/resume.md, guides/python.md,
                guides/scripts.md, guides/losses.md]
      - Envs: [guides/your-env.md, guides/spaces.md, guides/sets.md, guides/compiled-envs.md, guides/vector-envs.md,
               guides/pixels.md, guides/games.md]
      - Compare: [guides/scoring.md, guides/reports.md, guides/search.md, guides/cluster.md]
      - Methods: [guides/limits.md, guides/teachers.md, guides/demonstrations.md, guides/addons.md, guides/curricula.md,
                  guides/curiosity.md, guides/adversary.md, guides/self-play.md, guides/populations.md]
      - Use an agent: [guides/agents.md, guides/export.md, guides/explain.md, guides/hub.md, guides/trust.md]
  - Reference: [reference/commands.md, reference/keys.md, reference/python.md, reference/run-folder.md,
                reference/game-files.md, about/CHANGELOG.md]
  - How it works: [how-it-works/engine.md, how-it-works/architecture.md, how-it-works/benchmarks.md,
                   how-it-works/scores.md, about/CONTRIBUTING.md]
