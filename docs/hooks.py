"""Steps in building the manual."""


def on_page_content(html, **_):
    """GitHub needs a bar inside a table's code to be escaped, and MkDocs would show the backslash."""
    return html.replace("\\|", "|")
