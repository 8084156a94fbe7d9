def test_only_its_own_files_are_served_and_under_a_strict_policy(start_proxy):
    http = start_proxy().http

    assert http.get("/prefixd/").headers["content-security-policy"].startswith("default-src 'none'")
    assert http.get("/prefixd/static/%2e%2e/__init__.py").status_code == 404
