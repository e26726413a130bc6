"""The HTTP server: LibreTranslate's and OpenAI's routes over `tasks.serving`, with the extra `serve`."""
