site_name: Ulmus
site_description: Quality-diversity evolution through language models
site_dir: build/site
strict: true
validation: {anchors: warn, omitted_files: warn}
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
theme:
  name: material
  font: false  # so that the site fetches nothing
  palette: {primary: teal, accent: teal}
  features: [navigation.sections, content.code.copy]
markdown_extensions: [pymdownx.superfences, {toc: {permalink: true, toc_depth: 3}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            docstring_section_style: list
            filters: ["!^_"]
nav:
  - Start: index.md
  - Tutorial: first-task.md
  - How to:
      - Improve a repository: repository.md
      - Write a task: tasks.md
      - Write your own operator: operators.md
      - Write a selection rule or an archive: selection-and-archives.md
      - Write a domain: own-domain.md
      - Time a program: timing.md
      - Optimise prompts: pipelines.md
      - The domain of prompts: prompts.md
      - Come from OpenEvolve or ShinkaEvolve: openevolve-and-shinka.md
      - Choose a model: models.md
      - Run a model on your machine: engine.md
      - Get the most from a call: most-from-a-call.md
      - When a service fails: service-faults.md
      - Use a subscription: subscriptions.md
      - Score with a model: judges.md
      - Resume, cap and export: runs.md
      - Trust the best: best.md
      - Watch and steer: ui.md
      - Run the paper's domains: domains.md
      - Try tasks with known values: benchmark-tasks.md
      - Compare models and settings: bench.md
      - Tune a model: training.md
      - Run POET: poet.md
      - POET on a Gymnasium environment: gymnasium.md
      - Go past one machine: cluster.md
  - Reference:
      - Commands: commands.md
      - Python: python.md
      - Settings: settings.md
      - Search: search.md
      - Free steps: free-steps.md
      - Sandbox: sandbox.md
      - Sandbox of a task folder: folder-sandbox.md
      - Sandbox of a repository: repository-sandbox.md
      - Secrets: secrets.md
      - Sodarace: sodarace.md
      - Terrains: terrains.md
      - Soft robots: voxels.md
      - Triton: triton.md
  - Results:
      - Overview: results.md
      - The demo: results/demo.md
      - Search beside its controls: results/search.md
      - Beside OpenEvolve and GEPA: results/peers.md
      - The parts of the search: results/mechanisms.md
      - OpenELM's domains: results/domains.md
      - Training: results/training.md
      - POET: results/poet.md
      - POET's agents elsewhere: results/generality.md
      - The engine: results/engine.md
      - Speed and memory: results/speed.md
      - Real code: results/real-code.md
      - Other tools' folders: results/task-folders.md
      - A cluster: results/cluster.md
      - The page: results/page.md
  - About:
      - Architecture: architecture.md
      - From the papers to the code: papers.md
      - Limits: limits.md
      - Changes: CHANGELOG.md
      - Contributing: contributing.md
