-- One write in every ten requests.
local sent, read, write = 0

function init()
  read = wrk.format("GET", "/greetings")
  local form = { ["Host"] = wrk.headers["Host"], ["Content-Type"] = "application/x-www-form-urlencoded" }
  write = wrk.format("POST", "/sign", form, "text=" .. string.rep("x", 100))
end

function request()
  sent = sent + 1
  return sent % 10 == 0 and write or read
end
