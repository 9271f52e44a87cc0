const data = JSON.parse(document.getElementById("data").textContent);
document.getElementById("view").textContent = JSON.stringify(data, null, 2);
