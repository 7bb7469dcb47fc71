wrk.method = "POST"
wrk.body = "text=" .. string.rep("x", 100)
wrk.headers["Content-Type"] = "application/x-www-form-urlencoded"
