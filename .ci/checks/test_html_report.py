import json
from html.parser import HTMLParser

import onnx
from conftest import ROOT, optimize_unverified

MARKUP_NAME = '"><script>alert(1)</script><img src=x>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.texts.append(text)


def test_page_is_self_contained_and_escapes_every_remark(tmp_path):
    model = onnx.parser.parse_model((ROOT / "testdata/tiny_convnet.onnxtxt").read_text())
    for index, node in enumerate(model.graph.node):
        node.name = f"{MARKUP_NAME}{index}"
    source = tmp_path / "<i>.onnx"
    onnx.save(model, source)
    reports = [f"--report={tmp_path}/report.{kind}" for kind in ("html", "json")]
    optimize_unverified(source, tmp_path / "out.onnx", *reports)
    page = Page(tmp_path / "report.html")
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert "<i>.onnx" in page.texts
    remarks = json.loads((tmp_path / "report.json").read_text())["remarks"]
    assert {remark["applied"] for remark in remarks} == {True, False}
    for remark in remarks:
        assert (remark["place"] or "the whole graph") in page.texts
        assert remark["applied"] or remark["detail"] in page.texts
