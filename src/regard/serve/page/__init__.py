"""What the server shows to a browser: the page that translates, and the reference of its routes."""

from regard.serve.page.reference import api_docs
from regard.serve.page.sending import router

__all__ = ["api_docs", "router"]
