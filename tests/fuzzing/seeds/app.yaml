# A comment
---
en:
  title: &name The old café
  again: *name
  quoted: "Line\none %{name}"
  single: 'It''s here'
  boats:
    one: One boat
    other: "%{count} boats"
  folded: >-
    The ferry leaves
    at seven.
  kept: |2+
      Two lines
  list: [First item, {inner: !!str Second item}, 3, ~]
  more:
    - ? key
      : Third item
    - <<: {a: Fourth item}
