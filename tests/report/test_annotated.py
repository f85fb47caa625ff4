from ado.model.metrics import Metrics
from ado.model.profile import Diagnosis, Finding, LaunchProfile, LineProfile, Profile
from ado.report.annotated import annotated_source


def profile_of(file):
    counts = Metrics()
    for name, value in {
        "instructions.warp": 8,
        "global.load.sectors": 3200,
        "global.load.sectors_ideal": 400,
    }.items():
        counts.put(name, value, "counted")
    return Profile(
        launches=[LaunchProfile(name="k<float>", lines=[LineProfile(file=file, line=2, metrics=counts)])]
    )


def test_a_hot_line_shows_its_waste_and_its_finding_and_code_stays_text():
    finding = Finding(id="uncoalesced", speedup=2, evidence="", fix="", location="k.cu:2", launch="k<float>")
    source = "// <script>alert(1)</script>\ny[i] = x[i * n];\n" + "far away\n" * 50
    page = annotated_source(
        profile_of("/build/k.cu"), Diagnosis(findings=[finding]), {"/src/k.cu": source}
    ).decode()
    assert "3,200 (8.00× ideal)" in page
    assert "y[i] = x[i * n];<mark>uncoalesced</mark>" in page
    assert "<script>" not in page
    assert "k&lt;float&gt;" in page
    assert page.count("far away") == 6
    assert "Shared wavefronts" not in page


def test_a_file_that_a_report_names_is_never_opened():
    assert annotated_source(profile_of(__file__), Diagnosis(), {}) is None
