document.getElementById("app").textContent = "Abide";
