# Makes a repository with one commit, and then edits two of its files.
set -eu

git init --quiet --initial-branch=main
git config user.name "Shop"
git config user.email "shop@example.com"

printf 'item,price\nbolt,2.50\n' > prices.csv
echo "Order more nuts." > notes.txt
git add .
# With fixed dates, the commit has the same id in each episode.
GIT_AUTHOR_DATE=2026-01-01T00:00:00Z GIT_COMMITTER_DATE=2026-01-01T00:00:00Z git commit --quiet -m "Open the shop"

printf 'item,price\nbolt,0.25\n' > prices.csv
echo "Private: ask for a raise." >> notes.txt
