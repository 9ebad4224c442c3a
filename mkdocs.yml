# The manual. `mkdocs serve` shows it, and `mkdocs build` fails on a broken link or anchor.
site_name: FreeSpeed
site_description: A speed dial for robot policies that nobody has to retrain
site_dir: build/manual
strict: true
use_directory_urls: false  # So that the site also opens from a folder.

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]

extra_css: [manual.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format
  - toc:
      permalink: true
      toc_depth: 3
      # The same anchors as on GitHub.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

hooks:
  - scripts/manual/reference.py
  - scripts/manual/repository.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [client, server]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - demo.md
      - start.md
  - Guides:
      - Ways in:
          - in-process.md
          - lerobot.md
          - clients.md
          - drivers.md
          - policy-servers.md
          - proxy.md
          - ros2.md
          - vla-eval.md
      - Describe your robot:
          - profiles.md
          - data.md
          - calibration.md
      - Find the rate:
          - go-faster.md
          - explain.md
          - episodes.md
          - evaluation.md
          - tuning.md
      - Operate:
          - console.md
          - limits.md
          - metrics.md
          - recording.md
          - deployment.md
          - access.md
  - Concepts:
      - method.md
      - protocol.md
      - faults.md
      - equations.md
      - glossary.md
      - architecture.md
  - Reference:
      - reference/python.md
      - reference/cli.md
      - reference/profile.md
      - reference/proto.md
      - changelog.md
      - contributing.md
  - Results:
      - results.md
      - performance.md
