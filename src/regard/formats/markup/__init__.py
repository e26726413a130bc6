"""What Markdown, HTML and DOCX share: prose with tags in it, taken apart and put together again."""
