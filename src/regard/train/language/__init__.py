"""The recipe that trains a language model on plain text. docs/language-models.md is the manual."""
